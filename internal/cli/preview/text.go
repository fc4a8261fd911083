package preview

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/waybill-dev/waybill/internal/printable"
)

const unchecked = "Could not be checked from here"

// String is the preview for a terminal.
func (p *Preview) String() string {
	var t text
	t.field("Operator", p.Operator)
	t.field("Package", p.Package)
	t.field("Installed", cmp.Or(p.Installed, "nothing"))
	if p.Failure != "" || p.Unchecked != "" {
		t.section("", "No plan", lines(p.Failure))
		t.section("", unchecked, lines(p.Unchecked))
		return t.String()
	}
	t.field("Resolved", p.Resolved+" from Catalog "+p.Catalog)
	t.field("Path", strings.Join(p.Path, " -> "))
	t.field("Approves", p.Approves)
	t.field("Digest", p.ApprovesDigest)
	t.field("Held", p.Held)
	t.field("Stalled", p.Stalled)
	t.field("Deprecated", p.Deprecated)
	t.section("", "Notes", p.Notes)

	var dependencies []string
	for _, d := range p.Dependencies {
		state := "exists"
		if d.Missing {
			state = "will be created"
		}
		dependencies = append(dependencies, fmt.Sprintf("%s %s (Operator %s %s)", d.Package, d.Version, d.Name, state))
	}
	t.section("", "Dependencies", dependencies)
	for i := range p.Steps {
		t.step(&p.Steps[i])
	}
	if len(p.Steps) == 0 {
		t.line("")
		t.line("Nothing would change.")
	}
	return t.String()
}

// text takes lines that may come from a catalog or a bundle.
type text struct{ strings.Builder }

func (t *text) line(line string) { t.WriteString(printable.Text(line) + "\n") }

func (t *text) field(name, value string) {
	if value != "" {
		t.line(fmt.Sprintf("%-12s%s", name+":", printable.Line(value)))
	}
}

func (t *text) section(indent, title string, items []string) {
	if len(items) > 0 {
		t.line(indent + title + ":")
	}
	for _, item := range items {
		t.line(indent + "  " + printable.Line(item))
	}
}

func (t *text) step(s *Step) {
	t.line("")
	switch s.From {
	case "":
		t.line(strings.TrimSuffix(fmt.Sprintf("Install %s %s in namespace %s", s.Package, s.To, s.Namespace), " in namespace "))
	case s.To:
		t.line(fmt.Sprintf("Roll out %s %s again", s.Package, s.To))
	default:
		t.line(fmt.Sprintf("Move %s from %s to %s", s.Package, s.From, s.To))
	}
	var crds []string
	for _, crd := range s.CRDs {
		switch {
		case crd.Unchecked:
			crds = append(crds, crd.Name+": not checked")
		case !crd.Safe:
			crds = append(crds, crd.Name+": NOT SAFE")
		case crd.Migrates:
			crds = append(crds, crd.Name+": safe, once its resources are migrated")
		default:
			crds = append(crds, crd.Name+": safe")
		}
		for _, finding := range crd.Findings {
			crds = append(crds, "- "+finding)
		}
	}
	const indent = "  "
	t.section(indent, "Added", s.Added)
	t.section(indent, "Changed", s.Changed)
	t.section(indent, "Removed", s.Removed)
	t.section(indent, "No longer shipped, and kept", s.Kept)
	t.section(indent, "Permissions gained", s.PermissionsGained)
	t.section(indent, "CRDs", crds)
	t.section(indent, "Warnings", s.Warnings)
	t.section(indent, "Would be refused", lines(s.Refusal))
	t.section(indent, unchecked, lines(s.Unchecked))
}

func lines(message string) []string {
	return strings.FieldsFunc(message, func(r rune) bool { return r == '\n' })
}
