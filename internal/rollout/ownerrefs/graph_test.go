package ownerrefs

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// The object "root" is deleted. Each word is dependent<owner,owner, and names that begin with "data" are data.
func TestEndangered(t *testing.T) {
	for graph, want := range map[string]string{
		"data<root":                      "data",
		"data<other":                     "",
		"data<root,other":                "data",
		"a<root b<a data<b":              "data",
		"a<root,other data<a":            "data",
		"a<root,c b<root c<b data<a":     "data",
		"data1<root a<data1 data2<a":     "data1",
		"a<root b<root data<a,b":         "data",
		"root<a a<root data1<a data2<a":  "data1 data2",
		"a<root,b b<a data<b other<root": "data",
	} {
		var dependents []*Dependent
		for word := range strings.FieldsSeq(graph) {
			name, owners, _ := strings.Cut(word, "<")
			dependent := &Dependent{UID: types.UID(name)}
			for owner := range strings.SplitSeq(owners, ",") {
				dependent.Owners = append(dependent.Owners, metav1.OwnerReference{UID: types.UID(owner)})
			}
			dependents = append(dependents, dependent)
		}
		data, going := NewGraph(dependents).Endangered([]types.UID{"root"}, func(d *Dependent, _ metav1.OwnerReference) bool {
			return strings.HasPrefix(string(d.UID), "data")
		})
		var names []string
		for _, dependent := range data {
			names = append(names, string(dependent.UID))
			assert.False(t, going.Has(dependent.UID), graph)
		}
		assert.Equal(t, want, strings.Join(names, " "), graph)
	}
}
