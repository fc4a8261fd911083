package yamldoc

import (
	"bytes"
	"fmt"

	"go.yaml.in/yaml/v3"
)

// ReadSingle is Read for a text of which no part may be passed over: it has at most
// one document that is not empty, and repeats no key. The result is nil if it has none.
func ReadSingle(data []byte) (any, error) {
	documents, err := Read(bytes.NewReader(data))
	if err != nil || len(documents) == 0 {
		return nil, err
	}
	if len(documents) > 1 {
		return nil, fmt.Errorf("it holds %d documents: join them into one", len(documents))
	}
	decoder := yaml.NewDecoder(Text(bytes.NewReader(data)))
	for root := new(yaml.Node); decoder.Decode(root) == nil; root = new(yaml.Node) {
		if err := checkKeys(root); err != nil {
			return nil, err
		}
	}
	return documents[0], nil
}
