package yamldoc

import (
	"fmt"

	"go.yaml.in/yaml/v3"
)

// nodeCost is what an aliased value counts for, besides its text.
const nodeCost = 8

// expander turns YAML nodes into values, copying what aliases refer to.
type expander struct {
	allowance, spent int
}

func (e *expander) value(node *yaml.Node, depth int, aliased bool) (any, error) {
	if depth > MaxDepth {
		return nil, fmt.Errorf("line %d: %w", node.Line, errTooDeep)
	}
	if aliased {
		e.spent += nodeCost + len(node.Value)
		if e.spent > e.allowance {
			return nil, fmt.Errorf("aliases expand to more than this file's limit of %d KiB: write the values out", e.allowance>>10)
		}
	}
	switch node.Kind {
	case yaml.AliasNode:
		return e.value(node.Alias, depth, true)
	case yaml.MappingNode:
		return e.mapping(node, depth, aliased)
	case yaml.SequenceNode:
		list := make([]any, len(node.Content))
		for i, item := range node.Content {
			var err error
			if list[i], err = e.value(item, depth+1, aliased); err != nil {
				return nil, err
			}
		}
		return list, nil
	default:
		return scalar(node), nil
	}
}

func (e *expander) mapping(node *yaml.Node, depth int, aliased bool) (any, error) {
	mapping := make(map[string]any, len(node.Content)/2)
	for i := 0; i+1 < len(node.Content); i += 2 {
		key := node.Content[i]
		if _, err := e.value(key, depth, aliased); err != nil {
			return nil, err
		}
		if key.Kind == yaml.AliasNode {
			key = key.Alias
		}
		if key.Kind != yaml.ScalarNode {
			return nil, fmt.Errorf("line %d: a key must be text; if this is a template, fill it in first", key.Line)
		}
		value, err := e.value(node.Content[i+1], depth+1, aliased)
		if err != nil {
			return nil, err
		}
		if key.Tag != "!!merge" {
			mapping[key.Value] = value
		} else if !merge(mapping, value) {
			return nil, fmt.Errorf("line %d: << takes a mapping or a list of them", key.Line)
		}
	}
	return mapping, nil
}

// merge adds the keys that into lacks, from one mapping or a list of them.
func merge(into map[string]any, from any) bool {
	sources, isList := from.([]any)
	if !isList {
		sources = []any{from}
	}
	for _, source := range sources {
		mapping, ok := source.(map[string]any)
		if !ok {
			return false
		}
		for key, value := range mapping {
			if _, set := into[key]; !set {
				into[key] = value
			}
		}
	}
	return true
}
