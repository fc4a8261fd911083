package compat

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"
)

func TestNoCommandOrFlagIsGone(t *testing.T) {
	promised := commandLine(t, released(t))
	require.Subset(t, promised.UnsortedList(), []string{"run", "run --leader-elect", "run -n for --namespace", "status --kubeconfig=VALUE"},
		"the help is not understood")
	require.Empty(t, sets.List(promised.Difference(commandLine(t, today(t)))), "these are gone")
}

var (
	commandList = regexp.MustCompile(`(?m)^[\w ]*Commands:\n((?:  .*\n)+)`)
	flagLine    = regexp.MustCompile(`(?m)^  (?:(-\w), |    )(--[\w-]+)( \S)?`)
)

// commandLine names a command's flags and all the commands below it, as its help shows them.
func commandLine(t *testing.T, b binary, command ...string) sets.Set[string] {
	t.Helper()
	help := b.output(t, append(slices.Clone(command), "--help")...)
	prefix := strings.Join(command, " ")
	names := sets.New(prefix)
	for _, match := range flagLine.FindAllStringSubmatch(help, -1) {
		short, long, takesValue := match[1], match[2], match[3] != ""
		if short != "" {
			names.Insert(prefix + " " + short + " for " + long)
		}
		if takesValue {
			long += "=VALUE"
		}
		names.Insert(prefix + " " + long)
	}
	for _, list := range commandList.FindAllStringSubmatch(help, -1) {
		for line := range strings.Lines(list[1]) {
			below := append(slices.Clone(command), strings.Fields(line)[0])
			names = names.Union(commandLine(t, b, below...))
		}
	}
	return names
}
