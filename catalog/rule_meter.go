package catalog

import (
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"
)

// CEL's own cost limit charges for an operation after it has run, and charges 1
// for adding two lists of any length. So a rule is rewritten to pay for each
// operand, by its whole size, before the operation sees it. Nothing can then be
// built, compared or printed that is larger than what was paid for.
const (
	// maxRuleCost bounds one evaluation. A value costs 1, and text 1 more for each bytesPerCost.
	maxRuleCost  = 100_000
	bytesPerCost = 16
	// timeZoneWeight is for getHours and its like, which may read a time zone's file.
	timeZoneWeight = 200

	// A rule cannot spell these names.
	meterVariable = "@meter"
	chargeName    = "@charge"
)

// meter is what one evaluation has spent. It is a CEL value only so that it can be an argument.
type meter struct {
	ref.Val
	spent int
}

func (m *meter) exhausted() bool { return m.spent > maxRuleCost }

// charge ends the evaluation if value, with all that it holds, costs more than is left.
func (m *meter) charge(value ref.Val, weight int) {
	m.spent += weight
	switch v := value.(type) {
	case types.String:
		m.spent += weight * len(v) / bytesPerCost
	case types.Bytes:
		m.spent += weight * len(v) / bytesPerCost
	case traits.Mapper:
		for keys := v.Iterator(); keys.HasNext() == types.True; {
			key := keys.Next()
			m.charge(key, weight)
			m.charge(v.Get(key), weight)
		}
	case traits.Lister:
		for items := v.Iterator(); items.HasNext() == types.True; {
			m.charge(items.Next(), weight)
		}
	}
	if m.exhausted() {
		// CEL would carry on past an error value, and stops only for this.
		panic(interpreter.EvalCancelledError{Cause: interpreter.CostLimitExceeded})
	}
}

// chargeFunction declares @charge(meter, weight, value), which returns value.
var chargeFunction = cel.Function(chargeName,
	cel.Overload("charge", []*cel.Type{cel.DynType, cel.IntType, cel.DynType}, cel.DynType),
	cel.SingletonFunctionBinding(func(args ...ref.Val) ref.Val {
		args[0].(*meter).charge(args[2], int(args[1].(types.Int)))
		return args[2]
	}))

// charger rewrites a rule.
type charger struct {
	factory ast.ExprFactory
	lastID  int64
}

// addCharges changes rule in place, and returns its root.
func addCharges(rule *ast.AST) ast.Expr {
	c := &charger{factory: ast.NewExprFactory(), lastID: ast.MaxID(rule)}
	ast.PostOrderVisit(rule.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		switch e.Kind() {
		case ast.CallKind:
			c.chargeCall(e.AsCall())
		case ast.ListKind:
			c.chargeEach(1, e.AsList().Elements()...)
		case ast.MapKind:
			for _, entry := range e.AsMap().Entries() {
				c.chargeEach(1, entry.AsMapEntry().Value())
			}
		case ast.ComprehensionKind:
			// Each turn of a loop pays for its body, since an operand that fails is never charged.
			loop := e.AsComprehension()
			c.chargeEach(1+countNodes(loop.LoopStep())/nodesPerCost, loop.LoopCondition())
		}
	}))
	return rule.Expr()
}

// nodesPerCost is how many nodes of a rewritten rule are visited for the cost of one value.
const nodesPerCost = 16

func countNodes(e ast.Expr) int {
	count := 0
	ast.PostOrderVisit(e, ast.NewExprVisitor(func(ast.Expr) { count++ }))
	return count
}

func (c *charger) chargeCall(call ast.CallExpr) {
	operands := call.Args()
	if call.IsMemberFunction() {
		operands = append([]ast.Expr{call.Target()}, operands...)
	}
	switch name := call.FunctionName(); {
	case len(operands) == 0:
	case name == operators.LogicalAnd, name == operators.LogicalOr, name == operators.Conditional, name == operators.NotStrictlyFalse:
		// These only choose among their operands.
	case name == operators.Index:
		c.chargeEach(1, operands[1:]...)
	case name == overloads.Matches:
		size, _ := patternSize(call) // checkRuleShape has passed it.
		c.chargeEach(1+size, operands[0])
	case strings.HasPrefix(name, "get"):
		c.chargeEach(timeZoneWeight, operands...)
	default:
		c.chargeEach(1, operands...)
	}
}

// chargeEach turns each operand x into @charge(@meter, weight, x).
func (c *charger) chargeEach(weight int, operands ...ast.Expr) {
	for _, operand := range operands {
		if operand.AsIdent() == c.factory.AccuIdentName() {
			continue // A loop has paid for each item as it collected it.
		}
		original := c.factory.NewUnspecifiedExpr(c.newID())
		original.SetKindCase(operand)
		operand.SetKindCase(c.factory.NewCall(operand.ID(), chargeName,
			c.factory.NewIdent(c.newID(), meterVariable), c.factory.NewLiteral(c.newID(), types.Int(weight)), original))
	}
}

func (c *charger) newID() int64 {
	c.lastID++
	return c.lastID
}
