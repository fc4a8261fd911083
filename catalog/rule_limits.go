package catalog

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
)

// What a rule may be. CEL's type checker takes time that is quadratic in the size
// of a rule, and worse in its depth. These figures are stated in docs/limits.md.
const (
	maxRuleBytes = 2 << 10
	// maxBundleRuleBytes is for all the rules of one bundle.
	maxBundleRuleBytes = 8 << 10
	maxRuleOperations  = 100
	maxRuleDepth       = 24
	// maxPatternSize counts a repetition as written out, so that a{64} is 64.
	maxPatternSize = 2000
)

// ruleLimitError says that a rule may be correct, but is more than Waybill evaluates.
type ruleLimitError struct{ error }

func ruleLimitErrorf(format string, args ...any) error {
	return ruleLimitError{fmt.Errorf(format, args...)}
}

// rulesOf returns the rules in requirements, at any depth.
func rulesOf(requirements []Requirement) []*Rule {
	var rules []*Rule
	for _, r := range requirements {
		if r.Rule != nil {
			rules = append(rules, r.Rule)
		}
		rules = append(rules, rulesOf(r.All)...)
		rules = append(rules, rulesOf(r.Any)...)
	}
	return rules
}

// limitRules refuses all the rules of a bundle if they are too long together.
func limitRules(rules []*Rule) error {
	total := 0
	for _, r := range rules {
		total += len(r.source)
	}
	if total <= maxBundleRuleBytes {
		return nil
	}
	err := ruleLimitErrorf("the rules of its bundle are longer than %d bytes in all", maxBundleRuleBytes)
	for _, r := range rules {
		r.program = func() (cel.Program, error) { return nil, err }
	}
	return err
}

// validateRules returns an error for a mistake in one of a bundle's rules, and warnings for those past a limit.
func validateRules(rules []*Rule) (warnings []string, err error) {
	const consequence = "it cannot be installed, because a CEL rule is not evaluated: "
	if err := limitRules(rules); err != nil {
		return []string{consequence + err.Error()}, nil
	}
	for _, r := range rules {
		err := r.validate()
		if _, pastLimit := errors.AsType[ruleLimitError](err); pastLimit {
			warnings = append(warnings, consequence+err.Error())
		} else if err != nil {
			return nil, err
		}
	}
	return slices.Compact(warnings), nil
}

func checkRuleShape(rule *ast.AST) error {
	if ast.Heights(rule)[rule.Expr().ID()] > maxRuleDepth {
		return ruleLimitErrorf("it nests deeper than %d levels", maxRuleDepth)
	}
	operations := 0
	for _, e := range ast.MatchDescendants(ast.NavigateAST(rule), ast.AllMatcher()) {
		if err := checkExpression(e); err != nil {
			return err
		}
		if e.Kind() == ast.CallKind || e.Kind() == ast.ListKind || e.Kind() == ast.MapKind {
			operations++
		}
	}
	if operations > maxRuleOperations {
		return ruleLimitErrorf("it has more than %d operations", maxRuleOperations)
	}
	return nil
}

func checkExpression(e ast.Expr) error {
	switch e.Kind() {
	case ast.StructKind:
		return ruleLimitErrorf("it builds a message")
	case ast.MapKind:
		// The type of {x: x} is twice the size of x's, so a few of them exhaust the type checker.
		for _, entry := range e.AsMap().Entries() {
			if entry.AsMapEntry().Key().Kind() != ast.LiteralKind {
				return ruleLimitErrorf("it builds a map whose key is not a constant")
			}
		}
	case ast.CallKind:
		if e.AsCall().FunctionName() == overloads.Matches {
			_, err := patternSize(e.AsCall())
			return err
		}
	}
	return nil
}

// wideFolding matches a pattern that sets flags, and names characters beyond ASCII.
// To ignore case in a range of those, the parser visits each of them.
var wideFolding = regexp.MustCompile(`(?s)\(\?[a-zA-Z].*(\\x\{|[^[:ascii:]])`)

// patternSize returns the size of the pattern in a call of matches, or why it cannot be used.
func patternSize(call ast.CallExpr) (int, error) {
	args := call.Args()
	if len(args) == 0 {
		return 0, nil // The type checker reports this.
	}
	pattern, constant := args[len(args)-1].AsLiteral().(types.String)
	switch {
	case !constant:
		return 0, ruleLimitErrorf("the pattern of a matches is not a constant")
	case wideFolding.MatchString(string(pattern)):
		return 0, ruleLimitErrorf("the pattern of a matches has flags, and characters beyond ASCII")
	}
	parsed, err := syntax.Parse(string(pattern), syntax.Perl)
	if err != nil {
		return 0, fmt.Errorf("its CEL rule does not compile: %s", shorten(err.Error(), maxSummaryBytes))
	}
	size := expandedSize(parsed)
	if size > maxPatternSize {
		return 0, ruleLimitErrorf("the pattern of a matches has more than %d elements", maxPatternSize)
	}
	return size, nil
}

func expandedSize(re *syntax.Regexp) int {
	size := len(re.Rune)
	for _, sub := range re.Sub {
		size += expandedSize(sub)
	}
	return max(size, 1) * max(re.Min, re.Max, 1)
}
