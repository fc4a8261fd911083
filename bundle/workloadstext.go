package bundle

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/yamldoc"
)

// WorkloadsJSON turns a v1alpha1.Workloads, as a person wrote it in YAML or JSON, into JSON
// that fits the type. An unknown field is an error. No error quotes a value.
func WorkloadsJSON(data []byte) ([]byte, error) {
	document, err := yamldoc.ReadSingle(data)
	if err != nil {
		return nil, withoutAlias(err, data)
	}
	if document == nil {
		document = tree{}
	}
	settings, ok := document.(tree)
	if !ok {
		return nil, errors.New("it must be a mapping, with fields such as env and tolerations")
	}
	changes, err := (&conformer{private: true}).run(settings, reflect.TypeFor[v1alpha1.Workloads]())
	if err != nil {
		return nil, err
	}
	if unknown := slices.Concat(changes.unknown, changes.blank); len(unknown) > 0 {
		return nil, noSuchField(unknown[0], len(changes.unknown) == 0)
	}
	return json.Marshal(settings)
}

// noSuchField does not name a key with no value that may be the rest of one, as in {value: a,b}.
func noSuchField(field unknownField, blank bool) error {
	switch meant := field.meant(); {
	case meant != "":
		return fmt.Errorf("there is no such field: %s (is %s meant?)", upToValue(field.path()), meant)
	case blank && field.parent != "":
		return fmt.Errorf("%s has an unknown field with no value: remove it, or put quotes around a value that has a comma", field.parent)
	}
	return fmt.Errorf("there is no such field: %s", upToValue(field.path()))
}
