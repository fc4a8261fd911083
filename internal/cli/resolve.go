package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/waybill-dev/waybill/catalog"
	"github.com/waybill-dev/waybill/internal/printable"
	"github.com/waybill-dev/waybill/internal/source/fetch"
	"github.com/waybill-dev/waybill/resolver"
)

type resolveCommand struct {
	request   resolver.Request
	version   string
	installed []string
	catalogs  *catalogFlag
	fetch     fetch.Options
	format    *outputFormat
}

func newResolveCommand() *cobra.Command {
	c := &resolveCommand{}
	cmd := &cobra.Command{
		Use:   "resolve PACKAGE --catalog CATALOG",
		Short: "Show what a package resolves to, with no cluster",
		Long: `Show the version that an Operator for a package would get, the upgrade path that
leads there and the dependencies of that version. It needs no cluster. Where
there is no plan, it explains why and exits with 1.`,
		Example: `  waybill resolve kiln --catalog ./catalog
  waybill resolve kiln --catalog registry.example/catalog:latest --version '~1.4' -o json
  waybill resolve kiln --catalog ./catalog --installed kiln=1.0.0 --installed clay=2.1.0`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			c.request.Package = args[0]
			return c.run(cmd)
		},
	}
	flags := cmd.Flags()
	c.catalogs = addCatalogFlag(flags)
	flags.StringVar(&c.version, "version", "", "an exact version or a range, as in spec.version")
	flags.StringVar(&c.request.Channel, "channel", "", "the channel to follow (default: the package's default channel)")
	flags.StringArrayVar(&c.installed, "installed", nil, "PACKAGE=VERSION that is installed: this package, or another; repeatable")
	flags.StringVar(&c.request.KubeVersion, "kube-version", "", "the cluster's Kubernetes version (default: new enough for any bundle)")
	flags.BoolVar(&c.request.IgnoreEdges, "ignore-edges", false, "allow any jump, as spec.upgrade.edges: Ignore does")
	flags.StringVar(&c.fetch.CAFile, "ca-file", "", "PEM certificates to trust beside the system's")
	flags.Var(&c.fetch.Mirrors, "mirror", "pull images that start with FROM from TO; repeatable")
	c.format = addOutputFlag(cmd)
	return cmd
}

func (c *resolveCommand) run(cmd *cobra.Command) error {
	if err := c.parseFlags(); err != nil {
		return err
	}
	given, err := c.catalogs.load(cmd.Context(), c.fetch, cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	c.request.Catalogs = given
	if err := c.applyInstalled(); err != nil {
		return err
	}
	plan, err := resolver.Resolve(cmd.Context(), c.request)
	if err != nil {
		return withFlagHint(err)
	}
	needs, err := c.targetNeeds(cmd.Context(), plan)
	if err != nil {
		return err
	}
	answer := newResolveAnswer(plan, needs)
	if c.format.structured() {
		return c.format.write(cmd.OutOrStdout(), answer)
	}
	return answer.print(cmd.OutOrStdout(), c.request.Installed)
}

func (c *resolveCommand) parseFlags() (err error) {
	if !c.catalogs.given() {
		return usageErrorf("name a catalog with --catalog: a folder, a file or an image")
	}
	if c.request.Version, err = resolver.ParseRange(c.version); err != nil {
		return usageErrorf("--version: %w", err)
	}
	if _, err := catalog.ParseKubeVersion(c.request.KubeVersion); err != nil && c.request.KubeVersion != "" {
		return usageErrorf("--kube-version: %w", err)
	}
	return nil
}

// applyInstalled makes an Operator of each --installed, named after its package.
func (c *resolveCommand) applyInstalled() error {
	var others []*resolver.Operator
	seen := map[string]bool{}
	for _, pair := range c.installed {
		pkg, text, _ := strings.Cut(pair, "=")
		version, err := resolver.ParseRange(text)
		switch {
		case pkg == "" || err != nil || !version.Exact():
			return usageErrorf("--installed: %q is not PACKAGE=VERSION with an exact version, such as kiln=1.2.3", pair)
		case seen[pkg]:
			return usageErrorf("--installed: %s is given twice, but a package is installed once", pkg)
		}
		seen[pkg] = true
		choice, err := findInstalled(c.request.Catalogs, pkg, version)
		if err != nil {
			return usageErrorf("--installed: %w", err)
		}
		if pkg == c.request.Package {
			c.request.Installed = choice
		} else {
			others = append(others, &resolver.Operator{Name: pkg, Package: pkg, Installed: choice.Bundle})
		}
	}
	c.request.Cluster = resolver.Fixed(others...)
	return nil
}

// findInstalled returns the bundle of that version from the first catalog that
// has it. For one that was pruned, it takes the name from the edges that remain.
func findInstalled(catalogs []resolver.Catalog, name string, version resolver.Range) (*resolver.Choice, error) {
	text := strings.TrimLeft(version.String(), "= v")
	pruned, source := name+".v"+text, catalogs[0].Name
	var found *resolver.Choice
	for _, c := range slices.Backward(catalogs) {
		pkg := c.Index.Package(name)
		if pkg == nil {
			continue
		}
		source = c.Name
		for _, b := range slices.Backward(pkg.Bundles) {
			// The oldest match is the one with no build metadata, if there is one.
			if version.Contains(b.Version) {
				found = &resolver.Choice{Bundle: b, Catalog: c.Name}
			}
		}
		if named := pkg.NameInEdges(text); named != "" {
			pruned = named
		}
	}
	if found != nil {
		return found, nil
	}
	b, err := catalog.NewBundle(name, pruned, text, "", nil)
	return &resolver.Choice{Bundle: b, Catalog: source}, err
}

// targetNeeds returns the dependencies at the end of the path. A plan has those
// of its first hop, which is all that a controller acts on.
func (c *resolveCommand) targetNeeds(ctx context.Context, plan *resolver.Plan) ([]resolver.Need, error) {
	if len(plan.Path) < 2 {
		return plan.Needs, nil
	}
	last := c.request
	last.Installed = &plan.Path[len(plan.Path)-2]
	pin, err := resolver.ParseRange(plan.Target.Bundle.Version.String())
	if err != nil {
		return nil, err
	}
	last.Version, last.Channel, last.IgnoreEdges = pin, plan.Target.Channel, true
	if plan, err = resolver.Resolve(ctx, last); err != nil {
		return nil, err
	}
	return plan.Needs, nil
}

// withFlagHint adds the flag for a remedy that speaks of a spec.
func withFlagHint(err error) error {
	hints := map[string]string{
		resolver.ReasonNoUpgradePath:     "With this command, that is --ignore-edges.",
		resolver.ReasonAmbiguousCatalogs: "With this command, --ranked prefers the catalog that is given first.",
	}
	if failure, ok := errors.AsType[*resolver.Failure](err); ok && hints[failure.Reason] != "" {
		return fmt.Errorf("%w\n%s", err, hints[failure.Reason])
	}
	return err
}

// resolveAnswer is the output of resolve. Scripts rely on its field names.
type resolveAnswer struct {
	Package      string              `json:"package"`
	Version      string              `json:"version"`
	BundleSource string              `json:"bundleSource"`
	Path         []string            `json:"path"`
	Dependencies []resolveDependency `json:"dependencies"`
	Catalog      string              `json:"catalog"`
	Channel      string              `json:"channel,omitempty"`
	HeldBack     string              `json:"heldBack,omitempty"`
	Notes        []string            `json:"notes,omitempty"`
	Deprecations []string            `json:"deprecations,omitempty"`
}

type resolveDependency struct {
	Package   string `json:"package"`
	Version   string `json:"version"`
	Installed bool   `json:"installed,omitempty"`
}

func newResolveAnswer(plan *resolver.Plan, needs []resolver.Need) *resolveAnswer {
	target := plan.Target.Bundle
	a := &resolveAnswer{
		Package: target.Package, Version: target.Version.String(), BundleSource: target.Image,
		Path: []string{}, Dependencies: []resolveDependency{},
		Catalog: plan.Target.Catalog, Channel: plan.Target.Channel,
		HeldBack: plan.HeldBack, Notes: plan.Notes, Deprecations: plan.Deprecations,
	}
	for _, hop := range plan.Path {
		a.Path = append(a.Path, hop.Bundle.Version.String())
	}
	for _, need := range needs {
		a.Dependencies = append(a.Dependencies, resolveDependency{need.Bundle.Package, need.Bundle.Version.String(), need.Operator != ""})
	}
	return a
}

func (a *resolveAnswer) print(w io.Writer, installed *resolver.Choice) error {
	var text strings.Builder
	row := func(label string, values ...string) {
		for _, value := range values {
			if value != "" {
				fmt.Fprintf(&text, "%-14s%s\n", label, printable.Line(value))
				label = ""
			}
		}
	}
	row("Package:", a.Package)
	row("Version:", a.Version)
	row("Source:", a.BundleSource)
	row("Catalog:", a.Catalog)
	row("Channel:", a.Channel)
	if installed != nil {
		row("Path:", strings.Join(append([]string{installed.Bundle.Version.String() + " (installed)"}, a.Path...), " -> "))
	}
	dependencies := make([]string, len(a.Dependencies))
	for i, d := range a.Dependencies {
		dependencies[i] = d.Package + " " + d.Version
		if d.Installed {
			dependencies[i] += " (installed)"
		}
	}
	row("Dependencies:", dependencies...)
	row("Held back:", a.HeldBack)
	row("Notes:", a.Notes...)
	row("Deprecated:", a.Deprecations...)
	_, err := io.WriteString(w, text.String())
	return err
}
