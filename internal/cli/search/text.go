package search

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/waybill-dev/waybill/internal/cli/report"
	"github.com/waybill-dev/waybill/internal/printable"
)

// What a row of the table has room for.
const (
	maxChannels    = 3
	maxDescription = 60
)

// Write writes a table of found and, below it, the versions of the package that
// was searched for by its name or is the only one, or with allVersions of each.
func Write(w io.Writer, found []Package, allVersions bool) {
	rows := [][]string{{"PACKAGE", "CATALOG", "LATEST", "CHANNELS", "DESCRIPTION"}}
	for _, p := range found {
		description := p.Description
		if p.Deprecation != "" {
			description = "(deprecated) " + description
		}
		rows = append(rows, []string{p.Name, p.Catalog, p.Latest, p.channelList(), printable.Truncate(description, maxDescription)})
	}
	new(report.Table).Write(w, rows...)

	for _, p := range found {
		if allVersions || p.match == wholeName || len(found) == 1 {
			p.writeVersions(w)
		}
	}
}

// channelList has the default channel first.
func (p Package) channelList() string {
	var names []string
	for _, c := range p.Channels {
		if c.Name == p.DefaultChannel {
			names = slices.Insert(names, 0, c.Name)
		} else {
			names = append(names, c.Name)
		}
	}
	if len(names) > maxChannels {
		names = append(names[:maxChannels-1], fmt.Sprintf("+%d", len(names)-maxChannels+1))
	}
	return strings.Join(names, ",")
}

func (p Package) writeVersions(w io.Writer) {
	fmt.Fprintf(w, "\n%s in %s:\n", p.Name, p.Catalog)
	if p.Deprecation != "" {
		fmt.Fprintf(w, "  Deprecated: %s\n", p.Deprecation)
	}
	var rows [][]string
	for _, c := range p.Channels {
		name, versions := c.Name, slices.Clone(c.Versions)
		if c.Name == p.DefaultChannel {
			name += " (default)"
		}
		if c.Deprecation != "" {
			name += " (deprecated)"
		}
		for i, version := range versions {
			if slices.Contains(c.DeprecatedVersions, version) {
				versions[i] += " (deprecated)"
			}
		}
		rows = append(rows, []string{name, strings.Join(versions, ", ")})
	}
	(&report.Table{Indent: "  "}).Write(w, rows...)
}
