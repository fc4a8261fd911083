package bundle

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// maxRights bounds the combinations of verb, group, resource and name in one
// role. Comparing permissions spells out each.
const maxRights = 100_000

// validate finds the common faults that the server would report only half-way through a rollout.
func (m *manifest) validate() error {
	if err := validateMetadata(m); err != nil {
		return err
	}
	if _, runsPods := podPaths[m.kind()]; runsPods {
		return validateWorkload(m)
	}
	switch m.kind() {
	case kindCRD:
		return validateCRD(m)
	case kindRole, kindClusterRole:
		return validateRole(m)
	case kindSecret:
		return validateBase64(m, "data")
	case kindConfigMap:
		return validateBase64(m, "binaryData")
	}
	return nil
}

func validateMetadata(m *manifest) error {
	if m.GetName() == "" {
		return errors.New("metadata.name is missing")
	}
	validName := content.IsPathSegmentName
	if group := m.kind().Group; group == "" || group == "apps" || group == "batch" {
		validName = validation.IsDNS1123Subdomain
	}
	if problems := validName(m.GetName()); len(problems) > 0 {
		return fmt.Errorf("metadata.name is not valid: %s", problems[0])
	}
	labels := m.GetLabels()
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		// The library's error would quote the value, and not name the key.
		if problems := validation.IsValidLabelValue(labels[key]); len(problems) > 0 {
			return fmt.Errorf("metadata.labels.%s is not valid: %s", key, problems[0])
		}
	}
	problems := metavalidation.ValidateLabels(labels, field.NewPath("metadata", "labels"))
	problems = append(problems, apivalidation.ValidateAnnotations(m.GetAnnotations(), field.NewPath("metadata", "annotations"))...)
	if m.private {
		for _, problem := range problems {
			problem.BadValue = field.OmitValueType{}
		}
	}
	if len(problems) > 0 {
		return slices.MinFunc(problems, func(a, b *field.Error) int { return strings.Compare(a.Error(), b.Error()) })
	}
	return nil
}

func validateCRD(m *manifest) error {
	names := at(m.spec(), "names")
	if text(names, "kind") == "" {
		return errors.New("spec.names.kind is missing")
	}
	if want := text(names, "plural") + "." + text(m.spec(), "group"); m.GetName() != want {
		return fmt.Errorf("the name must be its plural and its group, %q", want)
	}
	stored := slices.DeleteFunc(each(m.spec(), "versions"), func(version tree) bool { return version["storage"] != true })
	if len(stored) != 1 {
		return errors.New("exactly one of spec.versions must have storage: true")
	}
	return nil
}

func validateRole(m *manifest) error {
	rights := 0
	for _, rule := range each(m.tree(), "rules") {
		combinations := 1
		for key := range rule {
			combinations = min(combinations*max(len(list(rule, key)), 1), maxRights+1)
		}
		rights += combinations
		if rights > maxRights {
			return fmt.Errorf("its rules exceed the limit of %d combinations of verb, group, resource and name", maxRights)
		}
	}
	return nil
}

func validateBase64(m *manifest, field string) error {
	data := at(m.tree(), field)
	for _, key := range slices.Sorted(maps.Keys(data)) {
		if _, err := base64.StdEncoding.DecodeString(text(data, key)); err != nil {
			return fmt.Errorf("%s.%s is not base64", field, key)
		}
	}
	return nil
}

func validateWorkload(m *manifest) error {
	containers := each(at(m.pod(), "spec"), "containers")
	if len(containers) == 0 {
		return errors.New("its pod has no containers")
	}
	for i, container := range containers {
		if text(container, "name") == "" || text(container, "image") == "" {
			return fmt.Errorf("container %d needs a name and an image", i+1)
		}
	}
	if m.kind().Group != "apps" {
		return nil
	}
	var written metav1.LabelSelector
	if err := decode(m.spec()["selector"], &written); err != nil {
		return err
	}
	selector, err := metav1.LabelSelectorAsSelector(&written)
	if err != nil || selector.Empty() || !selector.Matches(podLabels(m)) {
		return errors.New("spec.selector must match the labels of its pod template")
	}
	return nil
}
