package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/fixture"
	"github.com/waybill-dev/waybill/test/harness"
)

func withRule(pkg, rule string) fixture.Bundle {
	return fixture.Bundle{Package: pkg, Version: "1.0.0", Extra: map[string]string{
		fixture.DependenciesPath: fmt.Sprintf("dependencies: [{type: olm.constraint, value: {cel: {rule: %q}}}]", rule),
	}}
}

func TestGreedyRuleStopsOnlyItsOwnOperator(t *testing.T) {
	t.Parallel()
	growing := func(times int) string {
		return "[[1,2]]" + strings.Repeat(".map(x,x+x+x+x+x+x+x+x)", times) + `.exists(l, semver_compare(l,"1.0.0")==0)`
	}
	env.Catalog(t, "rules",
		withRule("rule-too-large", growing(10)), withRule("rule-too-costly", growing(8)),
		withRule("rule-usual", `properties.exists(p, p.type == "olm.package" && p.value.packageName == "rule-free")`),
		fixture.Bundle{Package: "rule-free", Version: "1.0.0"})

	for pkg, cause := range map[string]string{"rule-too-large": "more than 100 operations", "rule-too-costly": "too costly to evaluate"} {
		op := harness.NewOperator(pkg, "", "rules")
		env.Create(t, op)
		assert.Contains(t, env.AwaitReason(t, op, v1alpha1.ConditionStalled, v1alpha1.ReasonSearchLimit), cause)
	}
	usual := harness.NewOperator("rule-usual", "", "rules")
	env.Create(t, usual)
	env.AwaitReady(t, usual, "1.0.0")
	env.AwaitReady(t, harness.NewOperator("rule-free", ""), "1.0.0")
}

// entryOf is a package with one bundle, whose image is never pulled.
func entryOf(pkg, property string) string {
	return fmt.Sprintf(`{schema: olm.package, name: %[1]q}
---
{schema: olm.channel, package: %[1]q, name: stable, entries: [{name: first}]}
---
{schema: olm.bundle, package: %[1]q, name: first, image: "127.0.0.1:1/unused", properties: [{type: olm.package, value: {version: 1.0.0}}, %[2]s]}
---
`, pkg, property)
}

func TestDependencyThatNoOperatorCanName(t *testing.T) {
	t.Parallel()
	const api = "value: {group: unnamed.example.com, version: v1, kind: Help}}"
	text := entryOf("my helper", "{type: olm.gvk, "+api) +
		entryOf("needs-by-name", "{type: olm.package.required, value: {packageName: my helper}}") +
		entryOf("needs-by-api", "{type: olm.gvk.required, "+api) +
		entryOf("needs-by-rule", `{type: olm.constraint, value: {cel: {rule: "properties.exists(p, p.value.packageName == 'my helper')"}}}`)
	env.Create(t,
		&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: harness.Namespace, Name: "unnamed"}, Data: map[string]string{"catalog.yaml": text}},
		&v1alpha1.Catalog{ObjectMeta: named("unnamed"), Spec: v1alpha1.CatalogSpec{
			Source: v1alpha1.Source{ConfigMaps: []v1alpha1.ConfigMapSource{{Name: "unnamed"}}},
		}})

	for pkg, cause := range map[string]string{
		"needs-by-name": "no Operator can name its package", "needs-by-api": "Help.unnamed.example.com/v1", "needs-by-rule": "my helper",
	} {
		op := harness.NewOperator(pkg, "", "unnamed")
		env.Create(t, op)
		env.Await(t, op, func() bool { return strings.Contains(message(op, v1alpha1.ConditionStalled), cause) })
		assert.Empty(t, op.Status.Dependencies)
	}
}

func TestHeadIsWhereTheEdgesEnd(t *testing.T) {
	t.Parallel()
	env.Catalog(t, "rebuilt", fixture.Bundle{Package: "rebuilt", Version: "1.0.1"}, fixture.Bundle{Package: "rebuilt", Version: "1.0.1-1", Replaces: "1.0.1"})
	op := harness.NewOperator("rebuilt", "1.0.1", "rebuilt")
	env.Create(t, op)
	env.AwaitReady(t, op, "1.0.1")
	env.Edit(t, op, func() { op.Spec.Version = "" })
	env.AwaitReady(t, op, "1.0.1-1")
}

func TestLabelsAndTheDeprecatedProperty(t *testing.T) {
	t.Parallel()
	const label, deprecated = "{type: olm.label, value: {label: lts}}", "{type: olm.deprecated, value: {}}"
	provider := func(version string, properties ...string) fixture.Bundle {
		return fixture.Bundle{Package: "label-provider", Version: version, Extra: map[string]string{
			"metadata/properties.yaml": "properties: [" + strings.Join(properties, ", ") + "]",
		}}
	}
	env.Catalog(t, "labels", provider("1.0.0", label), provider("2.0.0"), provider("3.0.0", label, deprecated),
		fixture.Bundle{Package: "label-user", Version: "1.0.0", Extra: map[string]string{fixture.DependenciesPath: "dependencies: [" + label + "]"}})

	user := harness.NewOperator("label-user", "", "labels")
	env.Create(t, user)
	env.AwaitReady(t, user, "1.0.0")
	dependency := harness.NewOperator("label-provider", "")
	env.AwaitReady(t, dependency, "1.0.0")
	assert.Contains(t, env.AwaitReason(t, dependency, v1alpha1.ConditionUpgradeHeld, v1alpha1.ReasonRequiredByDependents), `the label "lts"`)

	env.Edit(t, dependency, func() { dependency.Spec.Version = "3.0.0" })
	assert.Contains(t, env.AwaitReason(t, dependency, v1alpha1.ConditionStalled, v1alpha1.ReasonVersionNotFound), "olm.deprecated")
}
