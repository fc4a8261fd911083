package main

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/waybill-dev/waybill/internal/printable"
)

// outcome is what became of a bundle.
type outcome string

const (
	// throughOperator and alone both mean Ready, and then removed without a trace.
	throughOperator outcome = "installed through an Operator"
	alone           outcome = "installed alone, for want of a dependency"
	refused         outcome = "refused before any write"
	failed          outcome = "failed"
)

type result struct {
	id      string
	outcome outcome
	// why is empty for throughOperator.
	why string
}

func (r result) String() string {
	text := r.id + ": " + string(r.outcome)
	if r.why != "" {
		text += "\n    " + strings.ReplaceAll(r.why, "\n", "\n    ")
	}
	return printable.Text(text)
}

// report prints all that needs explaining, and then the counts. A refusal is a
// finding, and only a failure is an error.
func report(w io.Writer, results []result) error {
	slices.SortFunc(results, func(a, b result) int { return strings.Compare(a.id, b.id) })
	counts := map[outcome]int{}
	outcomes := []outcome{throughOperator, alone, refused, failed}
	for _, v := range outcomes {
		for _, r := range results {
			if r.outcome != v {
				continue
			}
			counts[v]++
			if r.why != "" {
				fmt.Fprintln(w, r)
			}
		}
	}
	fmt.Fprintf(w, "\nInstalled %d of %d bundles\n", counts[throughOperator]+counts[alone], len(results))
	for _, v := range outcomes {
		fmt.Fprintf(w, "%5d %s\n", counts[v], v)
	}
	if counts[failed] > 0 {
		return fmt.Errorf("%d of the bundles failed", counts[failed])
	}
	return nil
}
