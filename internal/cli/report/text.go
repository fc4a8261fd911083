package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/duration"
)

// Table writes rows in aligned columns. Its columns only ever widen, so that rows
// written later line up with earlier ones where they can. The zero value is ready for use.
type Table struct {
	Indent string
	widths []int
	shown  map[string][]string // by Operator, the last row that WriteChanges wrote, but for its age
}

// Write writes rows. An empty cell is shown as a dash, so that fields can be counted.
func (t *Table) Write(w io.Writer, rows ...[]string) {
	for _, row := range rows {
		for i, cell := range row {
			if i == len(t.widths) {
				t.widths = append(t.widths, 1)
			}
			t.widths[i] = max(t.widths[i], utf8.RuneCountInString(cell))
		}
	}
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			fmt.Fprintf(&line, "%-*s", t.widths[i]+3, cmp.Or(cell, "-"))
		}
		fmt.Fprintln(w, t.Indent+strings.TrimRight(line.String(), " "))
	}
}

// Age is the time since t, as kubectl spells it.
func Age(t time.Time) string { return duration.HumanDuration(max(time.Since(t), 0)) }

func header() []string {
	return []string{"NAME", "PACKAGE", "INSTALLED", "RESOLVED", "STATE", "REASON", "AGE"}
}

func (o Operator) row() []string {
	return []string{o.Name, o.Package, o.InstalledVersion, o.ResolvedVersion, string(o.State), o.Reason, Age(o.Created)}
}

// WriteOperators writes a table and, below it, what is to be said of each Operator that is not simply ready.
func WriteOperators(w io.Writer, operators []Operator) {
	rows := [][]string{header()}
	for _, o := range operators {
		rows = append(rows, o.row())
	}
	new(Table).Write(w, rows...)

	gap := "\n"
	for _, o := range operators {
		if o.State != Ready && o.Message != "" {
			fmt.Fprintf(w, "%s%s: %s\n", gap, o.Name, hang(o.Message, "  "))
			gap = ""
		}
	}
}

// WriteChanges writes the header once, and the row of each Operator unless that
// would repeat its last one.
func (t *Table) WriteChanges(w io.Writer, operators []Operator) {
	var rows [][]string
	if t.shown == nil {
		t.shown = map[string][]string{}
		// Room for the usual states and reasons, which the first rows may not have.
		t.widths = []int{12, 12, 0, 0, len(Progressing), len("ApprovalRequired")}
		rows = append(rows, header())
	}
	for _, o := range operators {
		row := o.row()
		if ageless := row[:len(row)-1]; !slices.Equal(ageless, t.shown[o.Name]) {
			t.shown[o.Name] = ageless
			rows = append(rows, row)
		}
	}
	t.Write(w, rows...)
}

// Detail is the whole report as text. It holds no times, so it changes only when the Operator does.
func (o Operator) Detail() string {
	var w strings.Builder
	field := func(name, value string) {
		if value != "" {
			fmt.Fprintf(&w, "%-12s%s\n", name+":", hang(value, strings.Repeat(" ", 12)))
		}
	}
	field("Name", o.Name)
	field("Package", o.Package)
	field("Wanted", o.Wanted())
	field("Namespace", o.Namespace)
	field("State", strings.TrimSpace(string(o.State)+"\n"+o.Message))
	field("Installed", bundleText(o.InstalledVersion, o.InstalledCatalog, o.InstalledBundleSource))
	field("Resolved", bundleText(o.ResolvedVersion, o.ResolvedCatalog, o.ResolvedBundleSource))
	if len(o.UpgradePath) > 0 && o.InstalledVersion != "" {
		field("Path", o.InstalledVersion+" -> "+strings.Join(o.UpgradePath, " -> "))
	}

	section := func(title string, length int) {
		if length > 0 {
			fmt.Fprintf(&w, "\n%s:\n", title)
		}
	}
	section(fmt.Sprintf("Conditions (the spec is at generation %d)", o.Generation), len(o.Conditions))
	for _, c := range o.Conditions {
		fmt.Fprintf(&w, "  %-13s%-9s%s", c.Type+" ", c.Status, c.Reason)
		if c.Stale {
			fmt.Fprintf(&w, " (stale: generation %d)", c.ObservedGeneration)
		}
		fmt.Fprintln(&w)
		if c.Message != "" && c.Message != o.Message {
			fmt.Fprintf(&w, "    %s\n", hang(c.Message, "    "))
		}
	}
	section("Dependencies", len(o.Dependencies))
	for _, d := range o.Dependencies {
		fmt.Fprintf(&w, "  %s (Operator %s)\n", strings.TrimSpace(d.Package+" "+d.Version), d.Name)
	}
	section("Unhealthy objects", len(o.Unhealthy))
	for _, u := range o.Unhealthy {
		fmt.Fprintf(&w, "  %s %s: %s\n", u.Kind, strings.TrimPrefix(u.Namespace+"/"+u.Name, "/"), u.Message)
	}
	section("Warnings", len(o.Warnings))
	for _, warning := range o.Warnings {
		fmt.Fprintf(&w, "  %s\n", warning)
	}
	return w.String()
}

// Wanted says in words what the spec asks for.
func (o Operator) Wanted() string {
	wanted := cmp.Or(o.Version, "any version")
	if o.Channel != "" {
		wanted += " in channel " + o.Channel
	}
	if o.Paused {
		wanted += ", paused"
	}
	return wanted
}

func bundleText(version, catalog, source string) string {
	if catalog != "" {
		version += " from Catalog " + catalog
	}
	return cmp.Or(strings.TrimSpace(version+"\n"+source), "none")
}

// hang indents all lines of text but the first, so that none can pass for a line of ours.
func hang(text, indent string) string {
	return strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n"+indent)
}
