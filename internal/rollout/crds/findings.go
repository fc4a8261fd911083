package crds

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/waybill-dev/waybill/internal/printable"
)

const (
	maxFindings     = 1000 // of one CRD
	maxExamples     = 3    // of one finding
	maxProblemBytes = 400
	maxListed       = 8    // findings in a summary
	maxListBytes    = 2400 // of those findings
)

// Finding is one way in which a new CRD would do harm.
type Finding struct {
	CRD  string
	Harm Harm
	// Problem names the version and the field, never the field's value.
	Problem string
	// Resources is how many resources have the problem, or 0 if it lies in the CRD.
	Resources int
	// Examples names the first few of them.
	Examples []string
}

// Harm is a class of findings with one remedy. The gravest comes first.
type Harm int

const (
	// Immutable is a change that the API server does not allow.
	Immutable Harm = iota
	// Stranded is a stored version whose resources cannot be moved or read.
	Stranded
	// Lost is a field that would be pruned.
	Lost
	// Invalid is a field that would no longer pass validation.
	Invalid
)

func (h Harm) remedy() string {
	switch h {
	case Immutable:
		return "To change a scope or kind, back up the resources and delete the CRD."
	case Stranded:
		return "Go through a release that serves both the old version and the new, or back up and delete the resources."
	default:
		return "Edit or delete the resources named, or set upgrade.crdSafety: Ignore to accept the harm."
	}
}

func (f Finding) String() string {
	text := printable.Truncate(f.CRD, 253) + ": " + printable.Truncate(f.Problem, maxProblemBytes)
	if len(f.Examples) > 0 {
		shown := f.Examples[:min(len(f.Examples), maxExamples)]
		text += " (in " + printable.Truncate(strings.Join(shown, ", "), maxProblemBytes)
		if more := f.Resources - len(shown); more > 0 {
			text += fmt.Sprintf(" and %d more", more)
		}
		text += ")"
	}
	return printable.Line(text)
}

func compareFindings(a, b Finding) int {
	return cmp.Or(cmp.Compare(a.Harm, b.Harm), cmp.Compare(a.CRD, b.CRD), cmp.Compare(a.Problem, b.Problem))
}

// Summary is a message of under 3 KiB: the gravest findings and their remedies.
// It does not depend on the order of findings, and is empty if there are none.
func Summary(findings []Finding) string {
	if len(findings) == 0 {
		return ""
	}
	var remedies []string
	findings = slices.SortedFunc(slices.Values(findings), compareFindings)
	for _, f := range findings {
		remedies = append(remedies, f.Harm.remedy())
	}
	return "the new CRDs are not safe to apply: " + list(findings) + ". " + strings.Join(slices.Compact(remedies), " ")
}

// list joins as many findings as fit, and counts the rest.
func list(findings []Finding) string {
	var lines []string
	size := 0
	for _, f := range findings[:min(len(findings), maxListed)] {
		line := f.String()
		size += len(line)
		if size > maxListBytes && len(lines) > 0 {
			break
		}
		lines = append(lines, printable.Truncate(line, maxListBytes))
	}
	if more := len(findings) - len(lines); more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(lines, "; ")
}

// findingSet gathers the findings of one CRD, one for each problem, in bounded memory.
type findingSet struct {
	crd      string
	problems map[string]*Finding
}

func newFindingSet(crd string) *findingSet {
	return &findingSet{crd: crd, problems: map[string]*Finding{}}
}

// add records a problem of a resource or, with no resource, of the CRD.
func (t *findingSet) add(harm Harm, problem, resource string) {
	problem = printable.Truncate(problem, maxProblemBytes)
	f := t.problems[problem]
	if f == nil {
		if len(t.problems) == maxFindings {
			return
		}
		f = &Finding{CRD: t.crd, Harm: harm, Problem: problem}
		t.problems[problem] = f
	}
	if resource == "" {
		return
	}
	f.Resources++
	if len(f.Examples) < maxExamples {
		f.Examples = append(f.Examples, resource)
	}
}

func (t *findingSet) findings() []Finding {
	var findings []Finding
	for _, f := range t.problems {
		findings = append(findings, *f)
	}
	slices.SortFunc(findings, compareFindings)
	return findings
}

// excerpt makes text from a schema or a webhook fit into a message.
func excerpt(text string) string {
	return printable.Truncate(printable.Line(text), maxProblemBytes)
}
