package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"strconv"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	sigsjson "sigs.k8s.io/json"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/yamldoc"
)

// readOperatorFile reads the Operators of a file, or of stdin for "-". It passes
// over other kinds, and is as strict about fields as kubectl is.
func readOperatorFile(name string, stdin io.Reader) ([]*v1alpha1.Operator, error) {
	input := stdin
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		input = file
	}
	documents, err := yamldoc.Read(input)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	var operators []*v1alpha1.Operator
	for i, document := range documents {
		data, err := json.Marshal(document)
		if err == nil {
			operators, err = appendOperators(operators, data)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: document %d: %w", name, i+1, err)
		}
	}
	if len(operators) == 0 {
		return nil, fmt.Errorf("%s: it has no Operator of %s", name, v1alpha1.GroupVersion)
	}
	return operators, nil
}

// appendOperators takes an object, or a list of them as kubectl get prints it.
func appendOperators(operators []*v1alpha1.Operator, data []byte) ([]*v1alpha1.Operator, error) {
	var kind metav1.TypeMeta
	if json.Unmarshal(data, &kind) != nil || kind.Kind == "" || kind.APIVersion == "" {
		return nil, errors.New("it is not an object with an apiVersion and a kind")
	}
	switch {
	case kind.Kind == "List" || kind.GroupVersionKind() == v1alpha1.GroupVersion.WithKind("OperatorList"):
		var list struct{ Items []json.RawMessage }
		if json.Unmarshal(data, &list) != nil {
			return nil, errors.New("items must be a list")
		}
		for i, item := range list.Items {
			var err error
			if operators, err = appendOperators(operators, item); err != nil {
				return nil, fmt.Errorf("item %d: %w", i+1, err)
			}
		}
		return operators, nil
	case kind.GroupVersionKind().Group != v1alpha1.GroupVersion.Group, kind.Kind == "Catalog", kind.Kind == "BundleDeployment":
		return operators, nil
	case kind.GroupVersionKind() != v1alpha1.GroupVersion.WithKind("Operator"):
		return nil, fmt.Errorf("there is no kind %q in %q; an Operator has kind: Operator and apiVersion: %s", kind.Kind, kind.APIVersion, v1alpha1.GroupVersion)
	}
	op := &v1alpha1.Operator{}
	unknownFields, err := sigsjson.UnmarshalStrict(data, op)
	if err != nil {
		return nil, explainWrongType(data, err)
	}
	return append(operators, op), errors.Join(unknownFields...)
}

// explainWrongType decodes data again, with a library that tells the whole path of a value that does not fit.
func explainWrongType(data []byte, err error) error {
	wrong, ok := errors.AsType[*jsonv2.SemanticError](jsonv2.Unmarshal(data, &v1alpha1.Operator{}))
	if !ok || wrong.GoType == nil {
		return err
	}
	field := fieldPath(wrong.JSONPointer)
	found := map[jsontext.Kind]string{'0': "a number", 't': "true or false", 'f': "true or false"}[wrong.JSONKind]
	switch kind := wrong.GoType.Kind(); {
	case kind == reflect.String && found != "":
		return fmt.Errorf("%s must be text, but is read as %s; put it in quotes", field, found)
	case kind == reflect.String:
		return fmt.Errorf("%s must be text; put it in quotes", field)
	case kind == reflect.Bool:
		return fmt.Errorf("%s must be true or false, with no quotes", field)
	case kind == reflect.Int32, kind == reflect.Int64:
		return fmt.Errorf("%s must be a whole number, with no quotes", field)
	case kind == reflect.Slice:
		return fmt.Errorf("%s must be a list", field)
	case wrong.GoType == reflect.TypeFor[metav1.Duration]():
		return fmt.Errorf("%s must be a duration with its unit, such as 90s or 10m", field)
	case wrong.Err != nil:
		return fmt.Errorf("%s: %w", field, wrong.Err)
	}
	return fmt.Errorf("%s must be a mapping", field)
}

// fieldPath spells /spec/patches/0/name as spec.patches[0].name.
func fieldPath(pointer jsontext.Pointer) string {
	var path strings.Builder
	for token := range pointer.Tokens() {
		if _, err := strconv.Atoi(token); err == nil {
			path.WriteString("[" + token + "]")
		} else {
			path.WriteString("." + token)
		}
	}
	return strings.TrimPrefix(path.String(), ".")
}
