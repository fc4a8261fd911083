package crds_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/rollout/crds"
)

func TestSchemaChanges(t *testing.T) {
	const (
		ports     = "properties: {ports: {type: array, maxItems: 9, items: {type: object, required: [port], properties: {port: {type: integer}%s}}%s}}"
		named     = ", name: {type: string}"
		anything  = "x-kubernetes-preserve-unknown-fields: true"
		colourOf  = "properties: {colour: {type: string%s}}"
		withRules = size + ", x-kubernetes-validations: "
	)
	for name, c := range map[string]struct{ from, spec, to, want string }{
		"a new enum value":       {fmt.Sprintf(colourOf, ", enum: [red]"), "{colour: red}", fmt.Sprintf(colourOf, ", enum: [red, blue]"), ""},
		"an unused enum value":   {fmt.Sprintf(colourOf, ", enum: [red, blue]"), "{colour: red}", fmt.Sprintf(colourOf, ", enum: [red]"), ""},
		"an unused field":        {sizeAndColour, "{size: 1}", size, ""},
		"a limit that is met":    {size, "{size: 1}", "properties: {size: {type: integer, maximum: 5}}", ""},
		"required, with default": {size, "{size: 1}", "required: [tier], properties: {size: {type: integer}, tier: {type: string, default: a}}", ""},
		"a field at its default": {"properties: {tls: {type: object, default: {}, properties: {port: {type: integer, default: 443}}}}", "{}", size, ""},
		"a null":                 {fmt.Sprintf(colourOf, ", nullable: true"), "{colour: null}", fmt.Sprintf(colourOf, ""), ""},
		"no longer pruned":       {sizeAndColour, "{colour: red}", anything, ""},
		"a rule that is met":     {size, "{size: 1}", withRules + "[{rule: self.size < 5}]", ""},
		"a transition rule":      {size, "{size: 1}", withRules + "[{rule: self.size > oldSelf.size}]", ""},
		"a rule for new ones":    {size, "{size: 9}", withRules + "[{rule: oldSelf.hasValue() || self.size < 5, optionalOldSelf: true}]", ""},

		"a used field":          {sizeAndColour, "{colour: red}", size, "spec.colour would be lost in v1"},
		"a changed default":     {fmt.Sprintf(colourOf, ", default: red"), "{colour: blue}", size, "spec.colour would be lost in v1"},
		"a field of list items": {fmt.Sprintf(ports, named, ""), "{ports: [{port: 1, name: a}, {port: 2, name: b}]}", fmt.Sprintf(ports, "", ""), "spec.ports[*].name would be lost in v1"},
		"newly pruned":          {anything, "{size: 1, extra: {a: b}}", size, "spec.extra would be lost in v1"},
		"a used enum value":     {fmt.Sprintf(colourOf, ""), "{colour: blue}", fmt.Sprintf(colourOf, ", enum: [red]"), `invalid in v1: spec.colour: supported values: "red"`},
		"a limit":               {size, "{size: 9}", "properties: {size: {type: integer, maximum: 5}}", "invalid in v1: spec.size: should be less than or equal to 5"},
		"required":              {size, "{size: 1}", sizeAndColour + ", required: [colour]", "invalid in v1: spec.colour: Required value"},
		"another type":          {size, "{size: 1}", "properties: {size: {type: string}}", "invalid in v1: spec.size: must be of type string"},
		"values stay private":   {fmt.Sprintf(colourOf, ""), "{colour: hunter2}", fmt.Sprintf(colourOf, ", format: uuid"), "invalid in v1: spec.colour: must be of type uuid"},
		"a rule":                {size, "{size: 9}", withRules + "[{rule: self.size < 5, message: too big}]", "invalid in v1: spec: too big"},
		"a list type": {fmt.Sprintf(ports, "", ""), "{ports: [{port: 1}, {port: 1}]}",
			fmt.Sprintf(ports, "", ", x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [port]"), "invalid in v1: spec.ports[*]: Duplicate value"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWidgets(t)
			w.apply(w.crd("v1: " + c.from))
			w.put("v1", "a", c.spec)
			findings, needsMigration := w.check(w.crd("v1: " + c.to))
			require.False(t, needsMigration)
			if c.want == "" {
				require.Empty(t, findings)
			} else {
				require.Equal(t, []string{c.want + " (in default/a)"}, findings)
			}
		})
	}
}

func TestProblemsThatWereThereAlready(t *testing.T) {
	w := newWidgets(t)
	limited := func(maximum int, rules string) *apiextensionsv1.CustomResourceDefinition {
		return w.crd(fmt.Sprintf("v1: properties: {size: {type: integer, maximum: %d}}, x-kubernetes-validations: [%s]", maximum, rules))
	}
	w.apply(w.crd("v1: " + size))
	w.put("v1", "a", "{size: 9}")
	w.apply(limited(5, "{rule: self.size % 2 == 0, message: odd}"))

	findings, _ := w.check(limited(4, "{rule: self.size % 2 == 0, message: must be even}"))
	require.Empty(t, findings)
	findings, _ = w.check(limited(5, "{rule: self.size != 9, message: not nine}, {rule: self.size % 2 == 0, message: odd}"))
	require.Equal(t, []string{"invalid in v1: spec: not nine (in default/a)"}, findings)
}

func TestDescriptionsNeedNoListing(t *testing.T) {
	w := newWidgets(t)
	const tags = "v1: description: %[1]s, properties: {tags: {type: array, items: {type: object, additionalProperties: {type: string, description: %[1]s}}}}"
	w.apply(w.crd(fmt.Sprintf(tags, "before")))
	requests := 0
	w.intercept = func(*http.Request) error { requests++; return nil }
	verdict, err := w.Check(t.Context(), w.crd(fmt.Sprintf(tags, "after")))
	require.NoError(t, err)
	require.Zero(t, verdict)
	require.Equal(t, 1, requests)
}

func TestAbsentCRD(t *testing.T) {
	w := newWidgets(t)
	findings, _ := w.check(w.crd("v1: " + size))
	require.Empty(t, findings)
	require.NoError(t, w.writeUnchecked(w.crd("v1: "+size)))
	require.NoError(t, w.Migrate(t.Context(), w.name))
	require.NoError(t, w.Detach(t.Context(), w.name, false))
	remaining, err := w.Purge(t.Context(), w.name, confirmed)
	require.NoError(t, err)
	require.Zero(t, remaining)
}

func TestScopeChange(t *testing.T) {
	w := newWidgets(t)
	crd := w.crd("v1: " + size)
	w.apply(crd)
	crd.Spec.Scope = apiextensionsv1.ClusterScoped
	findings, _ := w.check(crd)
	require.Equal(t, []string{"the scope would change from Namespaced to Cluster"}, findings)
}

func TestMalformedCRD(t *testing.T) {
	w := newWidgets(t)
	w.apply(w.crd("v1: " + size))
	for want, crd := range map[string]*apiextensionsv1.CustomResourceDefinition{
		"the schema of v1 is not valid": w.crd("v1: properties: {size: {type: array}}"),
		"marks no version for storage":  w.crd("v1: "+size, "v2: "+size),
	} {
		_, err := w.Check(t.Context(), crd)
		require.ErrorContains(t, err, want)
		require.Equal(t, v1alpha1.ReasonInvalidBundle, fault.As(err).Reason)
	}
}

func TestEveryPageIsChecked(t *testing.T) {
	w := newWidgets(t)
	w.apply(w.crd("v1: " + sizeAndColour))
	for i := range 130 {
		w.put("v1", fmt.Sprintf("w%03d", i), fmt.Sprintf("{size: %d, colour: red}", i))
	}
	findings, _ := w.check(w.crd("v1: properties: {size: {type: integer, maximum: 128}}"))
	require.Equal(t, []string{
		"spec.colour would be lost in v1 (in default/w000, default/w001, default/w002 and 127 more)",
		"invalid in v1: spec.size: should be less than or equal to 128 (in default/w129)",
	}, findings)
}

func TestOtherServedVersionsAreChecked(t *testing.T) {
	w, webhook, _ := converted(t)
	require.NoError(t, w.Migrate(t.Context(), w.name))
	wanted := webhook.serving(w.crd("v1: properties: {size: {type: integer, maximum: 1}}", "v2 stored: "+count))
	findings, _ := w.check(wanted)
	require.Equal(t, []string{"invalid in v1: spec.size: should be less than or equal to 1 (in default/new)"}, findings)
}

func TestCheckWithTheWebhookDown(t *testing.T) {
	w, webhook, crd := converted(t)
	w.cutOff(webhook, crd)
	findings, _ := w.check(crd)
	require.Empty(t, findings, "an unchanged CRD must not hold up the release that mends its webhook")

	_, err := w.Check(t.Context(), webhook.serving(w.crd("v1: "+size, "v2 stored: "+size)))
	require.ErrorContains(t, err, "cannot be checked while its conversion webhook fails")
}

func TestManyFindings(t *testing.T) {
	w := newWidgets(t)
	w.apply(w.crd("v1: x-kubernetes-preserve-unknown-fields: true"))
	var fields []string
	for i := range 1500 {
		fields = append(fields, fmt.Sprintf(`"\e%04d%s": 1`, i, strings.Repeat("語", 140)))
	}
	w.put("v1", "a", "{"+strings.Join(fields[:500], ", ")+"}")
	verdict, err := w.Check(t.Context(), w.crd("v1: "+size))
	require.NoError(t, err)
	require.Len(t, verdict.Findings, 500)

	summary := crds.Summary(verdict.Findings)
	require.Less(t, len(summary), 3<<10)
	require.True(t, utf8.ValidString(summary))
	require.NotContains(t, summary, "\x1b")
	require.Regexp(t, `; and 49\d more\. .*crdSafety: Ignore`, summary)
	rand.New(rand.NewPCG(1, 2)).Shuffle(500, func(i, j int) { verdict.Findings[i], verdict.Findings[j] = verdict.Findings[j], verdict.Findings[i] })
	require.Equal(t, summary, crds.Summary(verdict.Findings))

	w.put("v1", "b", "{"+strings.Join(fields[500:1000], ", ")+"}")
	w.put("v1", "c", "{"+strings.Join(fields[1000:], ", ")+"}")
	verdict, err = w.Check(t.Context(), w.crd("v1: "+size))
	require.NoError(t, err)
	require.Len(t, verdict.Findings, 1000)
}
