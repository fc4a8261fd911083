package catalog

import (
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/blang/semver/v4"
	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"
	"github.com/operator-framework/operator-registry/alpha/property"
)

// Rule is a CEL expression over a bundle's properties.
//
// A rule that is past a limit is still a Rule, and Matches says so. Leaving its
// bundle out would hide the cause, and make an installed bundle unreadable.
type Rule struct {
	source, summary string
	// program is built on first use, since nobody asks for most of a catalog's bundles.
	program func() (cel.Program, error)
}

func newRule(source string) *Rule {
	r := &Rule{source: source, summary: shorten(source, maxSummaryBytes)}
	r.program = sync.OnceValues(r.compile)
	return r
}

// ruleEnvironment has OLM's variable and function. OLM's own environment takes no limits.
var ruleEnvironment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(
		cel.Variable("properties", cel.ListType(cel.MapType(cel.StringType, cel.DynType))),
		cel.Function("semver_compare", cel.Overload("semver_compare_dyn_dyn",
			[]*cel.Type{cel.DynType, cel.DynType}, cel.IntType, cel.BinaryBinding(semverCompare))),
		chargeFunction,
		cel.ParserErrorRecoveryLimit(0),
	)
})

func semverCompare(a, b ref.Val) ref.Val {
	x, errA := semver.ParseTolerant(fmt.Sprint(a.Value()))
	y, errB := semver.ParseTolerant(fmt.Sprint(b.Value()))
	if err := errors.Join(errA, errB); err != nil {
		return types.WrapErr(err)
	}
	return types.Int(x.Compare(y))
}

// parse returns a ruleLimitError for a rule that must not be checked or evaluated.
func (r *Rule) parse() (*cel.Env, *cel.Ast, error) {
	if len(r.source) > maxRuleBytes {
		return nil, nil, ruleLimitErrorf("it is longer than %d bytes", maxRuleBytes)
	}
	env, err := ruleEnvironment()
	if err != nil {
		return nil, nil, err
	}
	parsed, issues := env.Parse(r.source)
	if issues.Err() != nil {
		return nil, nil, compileError(issues)
	}
	return env, parsed, checkRuleShape(parsed.NativeRep())
}

// validate finds the mistakes of a rule's author.
func (r *Rule) validate() error {
	env, parsed, err := r.parse()
	if err != nil {
		return err
	}
	checked, issues := env.Check(parsed)
	if issues.Err() != nil {
		return compileError(issues)
	}
	if !checked.OutputType().IsExactType(cel.BoolType) {
		return fmt.Errorf("its CEL rule gives %s, not true or false", checked.OutputType())
	}
	return nil
}

func compileError(issues *cel.Issues) error {
	return fmt.Errorf("its CEL rule does not compile: %s", shorten(issues.Errors()[0].Message, maxSummaryBytes))
}

func (r *Rule) compile() (cel.Program, error) {
	env, parsed, err := r.parse()
	if err != nil {
		return nil, err
	}
	metered := addCharges(parsed.NativeRep())
	return env.PlanProgram(ast.NewAST(metered, nil), cel.OptimizeRegex(interpreter.MatchesRegexOptimization))
}

// String returns the expression on one line, cut short if it is long.
func (r *Rule) String() string { return r.summary }

// Matches reports whether the rule holds for b, and what it cost to find out. A
// rule that fails, as by reading a field that b lacks, does not hold. An error
// means that the rule, or its cost on b, is past a limit.
func (r *Rule) Matches(b *Bundle) (holds bool, cost int, err error) {
	program, err := r.program()
	if err != nil {
		return false, 0, fmt.Errorf("the rule `%s` is not evaluated: %w", r, err)
	}
	m := &meter{Val: types.NullValue, spent: b.ruleInputCost()}
	var result ref.Val
	if !m.exhausted() {
		result, _, _ = program.Eval(map[string]any{"properties": b.ruleInput(), meterVariable: m})
	}
	if m.exhausted() {
		return false, maxRuleCost, fmt.Errorf("the rule `%s` is too costly to evaluate on %s", r, b)
	}
	return result == types.True, m.spent, nil
}

func (b *Bundle) ruleInputCost() int {
	cost := len(b.Provides) + len(b.properties)
	for _, p := range b.properties {
		cost += len(p.Value) / bytesPerCost
	}
	return cost
}

// ruleInput is built on each use: rules are rare, and it would double the index.
func (b *Bundle) ruleInput() []any {
	input := make([]any, 0, 1+len(b.Provides)+len(b.properties))
	add := func(kind string, value any) {
		input = append(input, map[string]any{"type": kind, "value": value})
	}
	add(property.TypePackage, map[string]string{"packageName": b.Package, "version": b.Version.String()})
	for _, api := range b.Provides {
		add(property.TypeGVK, map[string]string{"group": api.Group, "version": api.Version, "kind": api.Kind})
	}
	for _, p := range b.properties {
		var value any
		_ = json.Unmarshal([]byte(p.Value), &value) // a property with no value stays null
		add(p.Type, value)
	}
	return input
}
