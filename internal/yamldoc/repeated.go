package yamldoc

import (
	"fmt"

	"go.yaml.in/yaml/v3"
)

// CheckRepeatedKeys fails if Read passes over a value of data's first document
// because its key comes again. data must be within Read's limits. The error quotes nothing.
func CheckRepeatedKeys(data []byte) error {
	var root yaml.Node
	_ = yaml.Unmarshal(data, &root) // Read reports what does not parse.
	return checkKeys(&root)
}

func checkKeys(node *yaml.Node) error {
	lines := map[string]int{}
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 0 && child.Tag != "!!merge" {
			if first, seen := lines[child.Value]; seen {
				return fmt.Errorf("line %d repeats a key of line %d, and only the last would count: join the two, or begin a new item with -", child.Line, first)
			}
			lines[child.Value] = child.Line
		}
		if err := checkKeys(child); err != nil {
			return err
		}
	}
	return nil
}
