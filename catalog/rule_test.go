package catalog

import (
	"encoding/json"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
	"time"

	"github.com/google/cel-go/common/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func constraintOn(rule string) Property {
	quoted, _ := json.Marshal(rule)
	return Property{"olm.constraint", `{"cel":{"rule":` + string(quoted) + `}}`}
}

// withRules is the catalog of kiln, with rules on its newest bundle.
func withRules(rules ...string) string {
	var lines strings.Builder
	for _, rule := range rules {
		lines.WriteString("- {type: olm.constraint, value: " + constraintOn(rule).Value + "}\n")
	}
	return strings.Replace(kiln, "- {type: olm.gvk,", lines.String()+"- {type: olm.gvk,", 1)
}

func ruleSubject(t testing.TB) *Bundle {
	properties := []Property{
		{"certified", "true"}, {"olm.test", `"1.0.0"`}, {"tiers", `{"names":["gold","silver"],"count":2}`},
		{"notes", `"` + strings.Repeat("a", 100<<10) + `"`},
	}
	for i := range 200 {
		properties = append(properties, Property{"olm.gvk", fmt.Sprintf(`{"group":"example.com","version":"v1","kind":"Pot%d"}`, i)})
	}
	b, err := NewBundle("clay", "clay.v1.2.0", "1.2.0", "", properties)
	require.NoError(t, err)
	return b
}

func allocatedBy(run func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	run()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

var usualRules = map[string]bool{
	`properties.exists(p, p.type == "certified")`:                                                     true,
	`properties.exists(p, p.type == "certified") && properties.exists(p, p.type == "stable")`:         false,
	`properties.exists(p, p.type == 'olm.test' && (semver_compare(p.value, '1.0.0') == 0))`:           true,
	`properties.exists(p, p.type == "olm.package" && semver_compare(p.value.version, "1.5") >= 0)`:    false,
	`properties.exists(p, p.value.packageName in ["clay", "sand"])`:                                   true,
	`properties.exists_one(p, p.type == "olm.gvk" && p.value["kind"] + "s" == "Pot7s")`:               true,
	`properties.all(p, p.type != "olm.gvk" || p.value.group.endsWith(".com"))`:                        true,
	`properties.exists(p, p.type == "olm.gvk" && p.value.version.matches("^v[0-9]+(beta[0-9])?$"))`:   true,
	`properties.exists(p, matches(p.type, "(?i)^CERT"))`:                                              true,
	`properties.filter(p, p.type.startsWith("olm.")).size() == 202 && size(properties) > 9`:           true,
	`"tiers" in properties.map(p, p.type)`:                                                            true,
	`properties.exists(p, p.type == "tiers" && has(p.value.names) && p.value.names.all(n, n != "x"))`: true,
	`properties.exists(p, type(p.value) == bool ? p.value : false)`:                                   true,
	`properties.exists(p, p.type == "tiers" && p.value == {"names": ["gold", "silver"], "count": 2})`: true,
	`properties[0].value.missing == 1`:                                                                false,
}

func TestUsualRules(t *testing.T) {
	subject := ruleSubject(t)
	for rule, want := range usualRules {
		x := load(t, "kiln.yaml", withRules(rule))
		require.Empty(t, x.Problems(), rule)
		holds, cost, err := x.Package("kiln").Bundle("kiln.v1.1.0").Requires[1].Rule.Matches(subject)
		require.NoError(t, err, rule)
		assert.Equal(t, want, holds, rule)
		assert.Less(t, cost, maxRuleCost/4, rule)
	}
}

func nested(times int, before, innermost, after string) string {
	return strings.Repeat(before, times) + innermost + strings.Repeat(after, times)
}

const tooCostly = "is too costly to evaluate on clay 1.2.0"

var greedyRules = map[string]struct{ rule, refusal string }{
	"lists that grow":        {"[[1,2]]" + strings.Repeat(".map(x,x+x+x+x+x+x+x+x)", 10) + `.exists(l, semver_compare(l,"1.0.0")==0)`, "more than 100 operations"},
	"fewer lists that grow":  {"[[1,2]]" + strings.Repeat(".map(x,x+x+x+x+x+x+x+x)", 8) + `.exists(l, semver_compare(l,"1.0.0")==0)`, tooCostly},
	"text that grows":        {`[dyn("ab")]` + strings.Repeat(".map(x,x+x+x+x+x+x+x+x)", 8) + `.size() > 0`, tooCostly},
	"lists that share":       {"[1]" + strings.Repeat(".map(x,[x,x,x,x,x,x,x,x,x,x])", 12) + ".all(x, x == x)", tooCostly},
	"maps that share":        {"[1]" + strings.Repeat(".map(x,{1:x,2:x,3:x,4:x,5:x,6:x})", 12) + ".all(x, x == x)", tooCostly},
	"types that grow":        {"[1]" + strings.Repeat(".map(x,{x:x})", 18) + ".size() > 0", "key is not a constant"},
	"loops":                  {nested(5, "properties.all(p, ", "true", ")"), tooCostly},
	"loops that fail":        {nested(5, "properties.exists(p, ", "p.nothing", ")"), tooCostly},
	"comparing the input":    {"properties.all(p, properties == properties)", tooCostly},
	"time zones":             {`properties.all(p, properties.all(q, timestamp(0).getHours("Asia/Tokyo") > 0))`, tooCostly},
	"a pattern on long text": {`properties.exists(p, p.type == "notes" && p.value.matches("a{900}b"))`, tooCostly},
	"a large pattern":        {`"a".matches("` + strings.Repeat(".{1000}", 50) + `")`, "more than 2000 elements"},
	"a pattern that folds":   {`"a".matches(r"(?i)[B-\x{1E942}]")`, "characters beyond ASCII"},
	"a pattern from input":   {`properties.exists(p, p.value.matches(p.value))`, "not a constant"},
	"a message":              {`google.protobuf.BoolValue{value: true} == true`, "builds a message"},
	"depth":                  {"size(" + nested(60, "[", "1", "]") + ") > 0", "deeper than 24 levels"},
	"length":                 {strings.Repeat("1==1&&", 500) + "true", "longer than 2048 bytes"},
	"30 KB":                  {strings.Repeat("1==1&&", 5000) + "true", "longer than 8192 bytes in all"},
}

func TestGreedyRulesAreRefused(t *testing.T) {
	subject := ruleSubject(t)
	for name, c := range greedyRules {
		t.Run(name, func(t *testing.T) {
			allocated := allocatedBy(func() {
				x := load(t, "kiln.yaml", withRules(c.rule))
				listed := x.Package("kiln").Bundle("kiln.v1.1.0")
				require.NotNil(t, listed, x.Problems())
				if c.refusal != tooCostly {
					require.Len(t, x.Problems(), 1)
					assert.Contains(t, x.Problems()[0], c.refusal)
				}
				stored, err := NewBundle(listed.Package, listed.Name, "1.1.0", listed.Image, listed.Properties())
				require.NoError(t, err)
				for _, b := range []*Bundle{listed, stored} {
					_, _, err := b.Requires[1].Rule.Matches(subject)
					assert.ErrorContains(t, err, c.refusal)
				}
			})
			assert.Less(t, allocated, uint64(64<<20))
		})
	}
}

func TestManyRulesInOneBundle(t *testing.T) {
	rules := make([]string, 1000)
	for i := range rules {
		rules[i] = fmt.Sprintf("size(properties) > %d", i)
	}
	x := load(t, "kiln.yaml", withRules(rules...))
	require.Len(t, x.Problems(), 1)
	assert.Contains(t, x.Problems()[0], "the rules of its bundle are longer than 8192 bytes in all")
}

func TestRuleOnABundleWithTooMuchInput(t *testing.T) {
	b, err := NewBundle("clay", "clay.v1.2.0", "1.2.0", "", []Property{{"big", "[" + strings.Repeat("{},", 1<<20) + "{}]"}})
	require.NoError(t, err)
	allocated := allocatedBy(func() { _, _, err = newRule("true").Matches(b) })
	require.ErrorContains(t, err, tooCostly)
	assert.Less(t, allocated, uint64(8<<20))
}

// FuzzRule checks that no rule takes much memory or time, and that the meter changes no answer.
func FuzzRule(f *testing.F) {
	const (
		maxAllocated = 128 << 20
		// This only turns a hang into a finding.
		patience = 5 * time.Second
	)
	for rule := range usualRules {
		f.Add(rule)
	}
	for _, c := range greedyRules {
		f.Add(c.rule)
	}
	subject := ruleSubject(f)
	f.Fuzz(func(t *testing.T, source string) {
		watchdog := time.AfterFunc(patience, func() {
			debug.SetTraceback("all")
			panic("this rule does not end: " + source)
		})
		defer watchdog.Stop()
		var holds bool
		var err error
		allocated := allocatedBy(func() {
			rule := newRule(source)
			invalid := rule.validate()
			holds, _, err = rule.Matches(subject) // A stored rule is evaluated whether or not it is valid.
			if invalid != nil {
				err = invalid
			}
		})
		require.Less(t, allocated, uint64(maxAllocated))
		if err == nil {
			assert.Equal(t, holdsWithNoMeter(t, source, subject), holds)
		}
	})
}

func holdsWithNoMeter(t *testing.T, source string, b *Bundle) bool {
	env, err := ruleEnvironment()
	require.NoError(t, err)
	checked, issues := env.Compile(source)
	require.NoError(t, issues.Err())
	program, err := env.Program(checked)
	require.NoError(t, err)
	result, _, _ := program.Eval(map[string]any{"properties": b.ruleInput()})
	return result == types.True
}

func BenchmarkValidateRule(b *testing.B) {
	for name, source := range map[string]string{
		"usual":   `properties.exists(p, p.type == "olm.package" && semver_compare(p.value.version, "1.5") >= 0)`,
		"widest":  strings.Repeat("1==1&&", 49) + "true",
		"deepest": strings.Repeat(nested(11, "[", "", "]")+"=="+nested(11, "[", "", "]")+"&&", 4) + "true",
		"nested":  nested(200, "(", "true", ")"),
		"signs":   strings.Repeat("-", 2000) + "1 == 1",
		"fields":  strings.Repeat("properties[0].a.a.a.a.a.a.a.a.a.a&&", 48) + "true",
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(source)))
			for b.Loop() {
				require.NoError(b, newRule(source).validate())
			}
		})
	}
}
