package report

import (
	"maps"
	"reflect"
	"slices"
)

// List is the JSON form of several reports.
type List[T any] struct {
	Items []T `json:"items"`
}

// Changes picks out what is new in successive reports on a cluster's Operators.
// The zero value has seen none.
type Changes struct {
	seen map[string]Operator
}

// Next returns the reports that differ from those of the last call, and then one
// in the state Deleted for each Operator that has gone.
func (c *Changes) Next(operators []Operator) []Operator {
	var changed []Operator
	gone := c.seen
	c.seen = make(map[string]Operator, len(operators))
	for _, o := range operators {
		if !reflect.DeepEqual(o, gone[o.Name]) {
			changed = append(changed, o)
		}
		c.seen[o.Name] = o
		delete(gone, o.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(gone)) {
		changed = append(changed, Operator{
			Summary: Summary{Name: name, Created: gone[name].Created, State: Deleted, Conditions: []Condition{}},
			Package: gone[name].Package,
		})
	}
	return changed
}
