package defaults

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/bundle"
	"github.com/waybill-dev/waybill/config"
	"github.com/waybill-dev/waybill/internal/yamldoc"
)

// maxSize bounds the defaults as JSON. Every BundleDeployment holds them several times.
const maxSize = 32 << 10

// Parse reads the text of the defaults. No error quotes a value.
//
// The result is what the API server would store in a BundleDeployment. Were a field
// defaulted only there, the spec would no longer have the hash that its Operator vouched for.
func Parse(text []byte) (*v1alpha1.Workloads, error) {
	data, err := bundle.WorkloadsJSON(text)
	if err != nil {
		return nil, err
	}
	if err := checkAmounts(text); err != nil {
		return nil, err
	}
	if len(data) > maxSize {
		return nil, fmt.Errorf("it is larger than the limit of %d KiB", maxSize>>10)
	}
	schema, err := workloadsSchema()
	if err != nil {
		return nil, err
	}
	var object map[string]any
	if err := utiljson.Unmarshal(data, &object); err != nil {
		return nil, err
	}
	defaulting.Default(object, schema.shape)
	problems := validation.ValidateCustomResource(nil, object, schema.validator)
	if err := firstOf(append(problems, listtype.ValidateListSetsAndMaps(nil, schema.shape, object)...)); err != nil {
		return nil, err
	}
	if data, err = json.Marshal(object); err != nil {
		return nil, err
	}
	workloads := &v1alpha1.Workloads{}
	if err := json.Unmarshal(data, workloads); err != nil {
		return nil, err
	}
	return workloads, firstOf(append(validateKeys(workloads), validateTolerations(workloads.Tolerations)...))
}

// checkAmounts finds a resource with no amount, as a template leaves it when a variable
// is unset. That would be read as 0, and so lift the limit that each bundle has set.
func checkAmounts(text []byte) error {
	document, err := yamldoc.ReadSingle(text)
	if err != nil {
		return err
	}
	settings, _ := document.(map[string]any)
	resources, _ := settings["resources"].(map[string]any)
	var problems field.ErrorList
	for _, part := range []string{"limits", "requests"} {
		amounts, _ := resources[part].(map[string]any)
		for name, amount := range amounts {
			if amount == nil {
				problems = append(problems, field.Required(field.NewPath("resources", part, name), "give it a quantity such as 100m or 64Mi, or remove it"))
			}
		}
	}
	return firstOf(problems)
}

// validateKeys finds a slip such as {disk:ssd}, which is one key with no value, and fits the schema.
func validateKeys(w *v1alpha1.Workloads) field.ErrorList {
	problems := metavalidation.ValidateLabels(w.NodeSelector, field.NewPath("nodeSelector"))
	return append(problems, apivalidation.ValidateAnnotations(w.Annotations, field.NewPath("annotations"))...)
}

// validateTolerations checks the keywords, which the schema takes as any text.
func validateTolerations(tolerations []corev1.Toleration) field.ErrorList {
	operators := []corev1.TolerationOperator{corev1.TolerationOpEqual, corev1.TolerationOpExists, corev1.TolerationOpGt, corev1.TolerationOpLt}
	effects := []corev1.TaintEffect{corev1.TaintEffectNoExecute, corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule}
	var problems field.ErrorList
	for i, t := range tolerations {
		path := field.NewPath("tolerations").Index(i)
		if t.Operator != "" && !slices.Contains(operators, t.Operator) {
			problems = append(problems, field.NotSupported(path.Child("operator"), t.Operator, operators))
		}
		if t.Effect != "" && !slices.Contains(effects, t.Effect) {
			problems = append(problems, field.NotSupported(path.Child("effect"), t.Effect, effects))
		}
	}
	return problems
}

// firstOf gives the same problem on every try, without its value.
func firstOf(problems field.ErrorList) error {
	var messages []string
	for _, problem := range problems {
		problem.BadValue = field.OmitValueType{}
		messages = append(messages, problem.Error())
	}
	if len(messages) == 0 {
		return nil
	}
	return errors.New(slices.Min(messages))
}

type compiledSchema struct {
	shape     *structural.Structural
	validator validation.SchemaValidator
}

// workloadsSchema is that of a BundleDeployment's spec.install.workloads.
var workloadsSchema = sync.OnceValues(func() (*compiledSchema, error) {
	data, err := config.Files.ReadFile("crd/" + v1alpha1.GroupVersion.Group + "_bundledeployments.yaml")
	if err != nil {
		return nil, err
	}
	var crd apiextensionsv1.CustomResourceDefinition
	if err := yaml.Unmarshal(data, &crd); err != nil {
		return nil, err
	}
	written := crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"].Properties["install"].Properties["workloads"]
	props := &apiextensions.JSONSchemaProps{}
	if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(&written, props, nil); err != nil {
		return nil, err
	}
	shape, err := structural.NewStructural(props)
	if err != nil {
		return nil, err
	}
	validator, _, err := validation.NewSchemaValidator(props)
	return &compiledSchema{shape, validator}, err
})
