package resolver

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/waybill-dev/waybill/catalog"
)

// A universe is a small random catalog and a request for its package a. The brute
// force below works on these types alone, and shares no code with the resolver.
type universe struct {
	releases map[string][]*release // version n is at n-1
	// oldestFirst has them in the order of their edges.
	oldestFirst map[string][]*release
	// installed holds a too, unless this is a first install.
	installed installation
	lo, hi    int
	ignore    bool
	served    string
}

type installation map[string]*release

type release struct {
	pkg                string
	version            int
	beta               bool // else it is in the default channel
	replaces, skips    int
	skipFrom           int
	deprecated, tooNew bool
	withdrawn          bool
	label, needsLabel  string
	provides           string
	needs              []formula
}

type formula struct {
	operator string // package, gvk, label, all, any or not
	name     string
	lo, hi   int
	parts    []formula
}

var (
	somePackages = []string{"a", "b", "c", "d"}
	someKinds    = []string{"Pot", "Lid", "Jug"}
)

func oneOf[T any](rng *rand.Rand, items ...T) T { return items[rng.IntN(len(items))] }

func randomFormula(rng *rand.Rand, depth int) formula {
	switch n := rng.IntN(10); {
	case n < 3 && depth < 2:
		return formula{operator: oneOf(rng, "all", "any", "any", "not"), parts: []formula{randomFormula(rng, depth+1), randomFormula(rng, depth+1)}}
	case n < 5:
		return formula{operator: "gvk", name: oneOf(rng, someKinds...)}
	}
	lo := oneOf(rng, 1, 1, 2)
	return formula{operator: "package", name: oneOf(rng, somePackages...), lo: lo, hi: lo + rng.IntN(4)}
}

func randomUniverse(rng *rand.Rand) *universe {
	chance := func(percent int) bool { return rng.IntN(100) < percent }
	u := &universe{releases: map[string][]*release{}, oldestFirst: map[string][]*release{}, installed: installation{}, lo: 1, hi: 9, ignore: chance(10)}
	for _, pkg := range somePackages {
		count := 1 + rng.IntN(3)
		if pkg == "a" {
			count += 3
		}
		for v := 1; v <= count; v++ {
			r := &release{pkg: pkg, version: v, deprecated: chance(12), tooNew: chance(6), beta: pkg != "a" && v > 1 && chance(20)}
			if chance(85) {
				r.replaces = max(0, v-oneOf(rng, 1, 1, 1, 2))
			}
			if chance(20) {
				r.skips = rng.IntN(v)
			}
			if chance(15) {
				r.skipFrom = 1 + rng.IntN(v)
			}
			if chance(35) {
				r.provides = oneOf(rng, someKinds...)
			}
			r.withdrawn = chance(5)
			if chance(20) {
				r.label = "lts"
			}
			if chance(5) {
				r.needsLabel = "lts"
			}
			for range oneOf(rng, 0, 0, 1, 1, 2) {
				r.needs = append(r.needs, randomFormula(rng, 0))
			}
			u.releases[pkg] = append(u.releases[pkg], r)
		}
		if chance(25) {
			pointAnEdgeDown(rng, u.releases[pkg])
		}
		u.oldestFirst[pkg] = sortedByEdges(u.releases[pkg])
		if pkg == "a" && chance(60) {
			u.installed[pkg] = oneOf(rng, u.releases[pkg][:3]...)
		} else if pkg != "a" && chance(25) {
			u.installed[pkg] = oneOf(rng, u.releases[pkg]...)
		}
	}
	if chance(40) {
		u.lo = 1 + rng.IntN(5)
		u.hi = u.lo + rng.IntN(3)
	}
	if chance(15) {
		u.served = "Urn"
		oneOf(rng, u.releases["a"]...).needs = []formula{{operator: "gvk", name: "Urn"}}
	}
	return u
}

// pointAnEdgeDown lets a release replace the one above it, as 1.0.1-1 may replace 1.0.1.
func pointAnEdgeDown(rng *rand.Rand, releases []*release) {
	if len(releases) < 2 {
		return
	}
	i := rng.IntN(len(releases) - 1)
	low, high := releases[i], releases[i+1]
	if low.beta != high.beta {
		return
	}
	high.replaces, high.skips, low.replaces = low.replaces, low.skips, high.version
}

// sortedByEdges takes, again and again, the lowest release that replaces and skips none of those left.
func sortedByEdges(releases []*release) (sorted []*release) {
	for left := slices.Clone(releases); len(left) > 0; {
		i := slices.IndexFunc(left, func(r *release) bool {
			return !slices.ContainsFunc(left, func(other *release) bool { return r.replaces == other.version || r.skips == other.version })
		})
		sorted = append(sorted, left[i])
		left = slices.Delete(left, i, i+1)
	}
	return sorted
}

// place is higher for a newer release.
func (u *universe) place(r *release) int { return slices.Index(u.oldestFirst[r.pkg], r) }

func (u *universe) skipped(r *release) bool {
	return slices.ContainsFunc(u.releases[r.pkg], func(other *release) bool { return other.skips == r.version && other.beta == r.beta })
}

// requirements are a release's constraints, and the label that it needs.
func (r *release) requirements() []formula {
	if r.needsLabel == "" {
		return r.needs
	}
	return append(slices.Clone(r.needs), formula{operator: "label", name: r.needsLabel})
}

func (f formula) String() string {
	switch f.operator {
	case "package":
		return onPackage(f.name, fmt.Sprintf(">=%d.0.0 <=%d.0.0", f.lo, f.hi))
	case "gvk":
		return onAPI(f.name)
	}
	return compound(f.operator, f.parts[0].String(), f.parts[1].String())
}

func (r *release) String() string {
	line := fmt.Sprintf("%s %d.0.0", r.pkg, r.version)
	add := func(when bool, clause string) {
		if when {
			line += "; " + clause
		}
	}
	add(r.beta, "in beta")
	add(r.replaces > 0, fmt.Sprintf("replaces %d.0.0", r.replaces))
	add(r.skips > 0, fmt.Sprintf("skips %d.0.0", r.skips))
	add(r.skipFrom > 0, fmt.Sprintf("skipRange >=%d.0.0 <%d.0.0", r.skipFrom, r.version))
	add(r.deprecated, "deprecated")
	add(r.withdrawn, "property olm.deprecated {}")
	add(r.label != "", fmt.Sprintf(`property olm.label {"label":%q}`, r.label))
	add(r.needsLabel != "", fmt.Sprintf(`property olm.label.required {"label":%q}`, r.needsLabel))
	add(r.tooNew, "kube 1.99.0")
	add(r.provides != "", "provides "+r.provides)
	for _, f := range r.needs {
		add(true, "constraint "+f.String())
	}
	return line
}

func (u *universe) scenario() *scenario {
	s := &scenario{version: fmt.Sprintf(">=%d <=%d", u.lo, u.hi), kube: "1.34.0", ignore: u.ignore, serves: u.served}
	for _, pkg := range somePackages {
		for _, r := range u.releases[pkg] {
			s.catalog += r.String() + "\n"
		}
		if r := u.installed[pkg]; r != nil && pkg == "a" {
			s.installed = fmt.Sprintf("%d.0.0", r.version)
		} else if r != nil {
			s.others = append(s.others, fmt.Sprintf("%s %d.0.0", pkg, r.version))
		}
	}
	return s
}

// holds evaluates a requirement of by. Under an odd number of nots, by itself does not count.
func (u *universe) holds(f formula, by *release, in installation, negated bool) bool {
	switch f.operator {
	case "all":
		return u.holds(f.parts[0], by, in, negated) && u.holds(f.parts[1], by, in, negated)
	case "any":
		return u.holds(f.parts[0], by, in, negated) || u.holds(f.parts[1], by, in, negated)
	case "not":
		return !u.holds(f.parts[0], by, in, !negated) && !u.holds(f.parts[1], by, in, !negated)
	}
	for _, r := range in {
		if (!negated || r != by) && (r.provides == f.name || r.label == f.name || (r.pkg == f.name && f.lo <= r.version && r.version <= f.hi)) {
			return true
		}
	}
	return f.name == u.served
}

// conjuncts splits a requirement, or its negation, into the parts that must each hold.
func conjuncts(f formula, negated bool) []formula {
	switch {
	case f.operator == "not" && !negated, f.operator == "any" && negated:
		return append(conjuncts(f.parts[0], true), conjuncts(f.parts[1], true)...)
	case f.operator == "all" && !negated:
		return append(conjuncts(f.parts[0], false), conjuncts(f.parts[1], false)...)
	case negated:
		return []formula{{operator: "not", parts: []formula{f, f}}}
	}
	return []formula{f}
}

func (in installation) with(r *release) installation {
	out := maps.Clone(in)
	out[r.pkg] = r
	return out
}

// valid reports whether all that is new in an installation has what it needs.
func (u *universe) valid(in installation) bool {
	before := u.installed["a"]
	for pkg, r := range in {
		if pkg != "a" && u.installed[pkg] != nil {
			continue
		}
		if r.tooNew || r.withdrawn || slices.ContainsFunc(r.requirements(), func(f formula) bool { return !u.holds(f, r, in, false) }) {
			return false
		}
		if r.provides == "" {
			continue
		}
		if before != nil && before.provides == r.provides {
			if pkg != "a" {
				return false
			}
			continue
		}
		for _, other := range in {
			if other != r && other.provides == r.provides {
				return false
			}
		}
	}
	return true
}

// completes tries every way to add the packages to an installation.
func (u *universe) completes(in installation, packages []string) bool {
	if len(packages) == 0 {
		return u.valid(in)
	}
	return u.completes(in, packages[1:]) || (in[packages[0]] == nil &&
		slices.ContainsFunc(u.releases[packages[0]], func(r *release) bool { return u.completes(in.with(r), packages[1:]) }))
}

func (u *universe) canHop(hop *release) bool {
	after := u.installed.with(hop)
	for pkg, other := range u.installed {
		for _, need := range other.requirements() {
			for _, f := range conjuncts(need, false) {
				if pkg != "a" && u.holds(f, other, u.installed, false) && !u.holds(f, other, after, false) {
					return false
				}
			}
		}
	}
	return u.completes(after, somePackages)
}

// paths lists every way from one release to another.
func (u *universe) paths(from, to *release) (all [][]*release) {
	if from == to {
		return [][]*release{nil}
	}
	for _, next := range u.releases["a"] {
		edge := next == to
		if from != nil && !u.ignore {
			edge = next.replaces == from.version || next.skips == from.version ||
				(next.skipFrom > 0 && next.skipFrom <= from.version && from.version < next.version && u.place(from) < u.place(next))
		}
		if edge && u.canHop(next) {
			for _, rest := range u.paths(next, to) {
				all = append(all, append([]*release{next}, rest...))
			}
		}
	}
	return all
}

// cost is lower for the better path: shunned hops, hops, then how old each is from the end.
func (u *universe) cost(path []*release) []int {
	cost := []int{0, len(path)}
	for i, r := range slices.Backward(path) {
		if i < len(path)-1 && (u.skipped(r) || r.deprecated) {
			cost[0]++
		}
		cost = append(cost, -u.place(r))
	}
	return cost
}

// compare puts the better release first.
func (u *universe) compare(r, other *release) int {
	rank := map[bool]int{true: 1}
	return cmp.Or(rank[r.beta]-rank[other.beta], rank[u.skipped(r)]-rank[u.skipped(other)],
		rank[r.deprecated || r.withdrawn]-rank[other.deprecated || other.withdrawn], u.place(other)-u.place(r))
}

func (u *universe) bestPath() (path []*release, exists bool) {
	installed := u.installed["a"]
	matches := func(r *release) bool { return r != nil && u.lo <= r.version && r.version <= u.hi }
	for _, r := range slices.SortedFunc(slices.Values(u.releases["a"]), u.compare) {
		downgrade := matches(installed) && u.place(r) < u.place(installed)
		if paths := u.paths(installed, r); matches(r) && !downgrade && len(paths) > 0 {
			return slices.MinFunc(paths, func(p, q []*release) int { return slices.Compare(u.cost(p), u.cost(q)) }), true
		}
	}
	return nil, false
}

func (u *universe) release(b *catalog.Bundle) *release {
	return u.releases[b.Package][b.Version.Major-1]
}

// checkNeeds wants the dependencies to be valid, none of them spare, and none
// that a better version of its package could simply stand in for.
func (u *universe) checkNeeds(t *testing.T, hop *release, needs []Need) {
	in := u.installed.with(hop)
	for _, need := range needs {
		r := u.release(need.Bundle)
		require.Equal(t, need.Operator != "", u.installed[r.pkg] != nil)
		require.True(t, in[r.pkg] == nil || in[r.pkg] == r, "%s is installed twice", r.pkg)
		in[r.pkg] = r
	}
	require.True(t, u.valid(in), "the dependencies are not valid")
	if u.valid(u.installed.with(hop)) {
		require.Len(t, in, len(u.installed.with(hop)), "it installs what is not needed")
	}
	// With alternatives, what is preferred depends on which of them is taken.
	for _, r := range in {
		if slices.ContainsFunc(r.requirements(), func(f formula) bool { return f.operator != "package" }) {
			return
		}
	}
	for pkg, r := range in {
		for _, other := range u.releases[pkg] {
			if pkg != "a" && u.installed[pkg] == nil && u.compare(other, r) < 0 {
				require.False(t, u.valid(in.with(other)), "%s would have been better", other)
			}
		}
	}
}

// shuffled returns the same request with its blobs and Operators in another order.
func shuffled(t *testing.T, rng *rand.Rand, s scenario) Request {
	slices.Reverse(s.others)
	req := s.request(t)
	lines := strings.Split(strings.TrimSpace(s.catalog), "\n")
	for i, line := range lines {
		clauses := strings.Split(line, ";")
		slices.Reverse(clauses[1:])
		lines[i] = strings.Join(clauses, ";")
	}
	rng.Shuffle(len(lines), func(i, j int) { lines[i], lines[j] = lines[j], lines[i] })
	files := fstest.MapFS{}
	for i, blob := range blobs(strings.Join(lines, "\n")) {
		blob = strings.Replace(blob, `"defaultChannel":"beta"`, `"defaultChannel":"stable"`, 1)
		files[fmt.Sprintf("%d-%d.json", rng.IntN(1000), i)] = &fstest.MapFile{Data: []byte(blob)}
	}
	var err error
	req.Catalogs[0].Index, err = catalog.Load(t.Context(), files, nil)
	require.NoError(t, err)
	return req
}

// wished reports whether another Operator lacks something at a first install,
// which changes what is preferred, though not what is possible.
func (u *universe) wished() bool {
	for _, r := range u.installed {
		if u.installed["a"] == nil && slices.ContainsFunc(r.requirements(), func(f formula) bool { return !u.holds(f, r, u.installed, false) }) {
			return true
		}
	}
	return false
}

var seeds = flag.Int("seeds", 800, "how many random catalogs to compare with brute force")

func TestAgainstBruteForce(t *testing.T) {
	seen := map[string]int{}
	for seed := range uint64(*seeds) {
		rng := rand.New(rand.NewPCG(seed, 0))
		u := randomUniverse(rng)
		s := u.scenario()
		plan, err := Resolve(t.Context(), s.request(t))
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Logf("%+v\n%s", *s, answer(plan, err))
			require.Equal(t, answer(plan, err), answer(Resolve(t.Context(), shuffled(t, rng, *s))))
			want, exists := u.bestPath()
			require.Equal(t, exists, err == nil, "whether there is a plan")
			if f, failed := errors.AsType[*Failure](err); failed {
				seen[f.Reason]++
				return
			}
			var path []*release
			for _, hop := range plan.Path {
				path = append(path, u.release(hop.Bundle))
				require.True(t, u.canHop(path[len(path)-1]))
			}
			if !u.wished() {
				require.Equal(t, want, path)
			}
			if len(path) > 0 {
				u.checkNeeds(t, path[0], plan.Needs)
			}
			seen[fmt.Sprint(min(len(path), 3), " hops")]++
			seen[fmt.Sprint(min(len(plan.Needs), 3), " needs")]++
		})
	}
	for _, outcome := range []string{
		"0 hops", "3 hops", "3 needs", ReasonNoUpgradePath, ReasonDependencyUnsatisfiable,
		ReasonAPITaken, ReasonRequiredByDependents, ReasonKubernetesTooOld, ReasonVersionNotFound,
	} {
		require.Positive(t, seen[outcome], "no seed has the outcome %s: %v", outcome, seen)
	}
}
