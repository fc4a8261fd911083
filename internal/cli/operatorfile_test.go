package cli

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const operatorHead = "apiVersion: operators.operatorframework.io/v1alpha1\nkind: Operator\n"

func TestMistakesInAnOperatorFile(t *testing.T) {
	const remedy = "; an Operator has kind: Operator and apiVersion: operators.operatorframework.io/v1alpha1"
	for text, want := range map[string]string{
		operatorHead + "spec: {version: 1.10}":                                  "spec.version must be text, but is read as a number; put it in quotes",
		operatorHead + "spec: {channel: 4}":                                     "spec.channel must be text, but is read as a number; put it in quotes",
		operatorHead + "spec: {channel: on}":                                    "spec.channel must be text, but is read as true or false; put it in quotes",
		operatorHead + "spec: {upgrade: {approvedVersion: 2.0}}":                "spec.upgrade.approvedVersion must be text, but is read as a number; put it in quotes",
		operatorHead + "metadata: {labels: {example.com/live: true}}":           "metadata.labels.example.com/live must be text, but is read as true or false; put it in quotes",
		operatorHead + "spec: {install: {watchNamespaces: [a, 007]}}":           "spec.install.watchNamespaces[1] must be text, but is read as a number; put it in quotes",
		operatorHead + "spec: {version: [1]}":                                   "spec.version must be text; put it in quotes",
		operatorHead + `spec: {paused: "true"}`:                                 "spec.paused must be true or false, with no quotes",
		operatorHead + "spec: {install: {watchNamespaces: a}}":                  "spec.install.watchNamespaces must be a list",
		operatorHead + "spec: {upgrade: Manual}":                                "spec.upgrade must be a mapping",
		operatorHead + "spec: {install: {timeout: 600}}":                        "spec.install.timeout must be a duration with its unit, such as 90s or 10m",
		"kind: Operator\nspec: {}":                                              "it is not an object with an apiVersion and a kind",
		strings.Replace(operatorHead, "v1alpha1", "v1", 1):                      `there is no kind "Operator" in "operators.operatorframework.io/v1"` + remedy,
		strings.Replace(operatorHead, ": Operator", ": operator", 1):            `there is no kind "operator" in "operators.operatorframework.io/v1alpha1"` + remedy,
		`{"apiVersion": "v1", "kind": "List", "items": [{"kind": "Operator"}]}`: "item 1: it is not an object with an apiVersion and a kind",
	} {
		_, err := readOperatorFile("-", strings.NewReader(text))
		assert.EqualError(t, err, "-: document 1: "+want)
	}
}

func TestOperatorFileWithListsAndOtherKinds(t *testing.T) {
	operators, err := readOperatorFile("-", strings.NewReader(`
{apiVersion: v1, kind: Namespace, metadata: {name: 5}}
---
apiVersion: v1
kind: List
items:
- {apiVersion: operators.coreos.com/v1, kind: Operator}
- {apiVersion: operators.operatorframework.io/v1alpha1, kind: Operator, spec: {version: "1.10"}}
---
`+operatorHead+"spec: {version: 1.2.3}"))
	require.NoError(t, err)
	require.Len(t, operators, 2)
	assert.Equal(t, []string{"1.10", "1.2.3"}, []string{operators[0].Spec.Version, operators[1].Spec.Version})
}
