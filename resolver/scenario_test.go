package resolver

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/waybill-dev/waybill/catalog"
)

// A test catalog has a line for each bundle: "package version", then clauses
// after semicolons.
//
//	in C...          its channels; the default is stable. A package's first channel is its default
//	replaces V       skips V...       skipRange R
//	needs P [R]      provides KIND[/V]    uses KIND[/V]
//	constraint JSON  property TYPE JSON
//	kube V           image I          deprecated [package|channel]
//	bad              its entry cannot be read
func index(t testing.TB, text string) *catalog.Index {
	t.Helper()
	x, err := catalog.Load(t.Context(), fstest.MapFS{"catalog.json": {Data: []byte(strings.Join(blobs(text), "\n"))}}, nil)
	require.NoError(t, err)
	return x
}

type object = map[string]any

func blobs(text string) []string {
	var all []object
	packages, channels := map[string]bool{}, map[string]object{}
	for line := range strings.Lines(text) {
		if strings.TrimSpace(line) == "" {
			continue
		}
		b := parseLine(line)
		if !packages[b.pkg] {
			packages[b.pkg] = true
			all = append(all, object{"schema": "olm.package", "name": b.pkg, "defaultChannel": b.channels[0]})
		}
		for _, name := range b.channels {
			key := b.pkg + " " + name
			if channels[key] == nil {
				channels[key] = object{"schema": "olm.channel", "package": b.pkg, "name": name, "entries": []object{}}
				all = append(all, channels[key])
			}
			channels[key]["entries"] = append(channels[key]["entries"].([]object), b.entry)
		}
		all = append(all, object{"schema": "olm.bundle", "package": b.pkg, "name": b.entry["name"], "image": b.image, "properties": b.properties})
		if b.deprecated != nil {
			all = append(all, object{"schema": "olm.deprecations", "package": b.pkg, "entries": []object{{"reference": b.deprecated, "message": "Move on."}}})
		}
	}
	lines := make([]string, len(all))
	for i, blob := range all {
		data, err := json.Marshal(blob)
		if err != nil {
			panic(err)
		}
		lines[i] = string(data)
	}
	return lines
}

type bundleLine struct {
	pkg, image        string
	channels          []string
	entry, deprecated object
	properties        []object
}

func parseLine(line string) *bundleLine {
	clauses := strings.Split(line, ";")
	pkg, version, _ := strings.Cut(strings.TrimSpace(clauses[0]), " ")
	b := &bundleLine{pkg: pkg, image: "example.com/" + pkg + ":" + version, channels: []string{"stable"}, entry: object{"name": pkg + ".v" + version}}
	add := func(kind string, value any) {
		b.properties = append(b.properties, object{"type": kind, "value": value})
	}
	add("olm.package", object{"packageName": pkg, "version": version})
	for _, clause := range clauses[1:] {
		verb, rest, _ := strings.Cut(strings.TrimSpace(clause), " ")
		first, more, _ := strings.Cut(rest, " ")
		switch verb {
		case "in":
			b.channels = strings.Fields(rest)
		case "replaces":
			b.entry[verb] = pkg + ".v" + rest
		case "skips":
			b.entry[verb] = strings.Fields(strings.ReplaceAll(" "+rest, " ", " "+pkg+".v"))
		case "skipRange":
			b.entry[verb] = rest
		case "needs":
			add("olm.package.required", object{"packageName": first, "versionRange": more})
		case "provides":
			add("olm.gvk", api(rest))
		case "uses":
			add("olm.gvk.required", api(rest))
		case "constraint":
			add("olm.constraint", json.RawMessage(rest))
		case "property":
			add(first, json.RawMessage(more))
		case "kube":
			add("olm.csv.metadata", object{"minKubeVersion": rest})
		case "bad":
			b.image = ""
		case "image":
			b.image = rest
		case "deprecated":
			names := map[string]any{"": b.entry["name"], "channel": b.channels[0], "package": ""}
			b.deprecated = object{"schema": "olm." + cmp.Or(rest, "bundle"), "name": names[rest]}
		default:
			panic("unknown clause: " + clause)
		}
	}
	return b
}

func api(text string) catalog.API {
	kind, version, _ := strings.Cut(text, "/")
	return catalog.API{Group: "example.com", Kind: kind, Version: cmp.Or(version, "v1")}
}

func onPackage(name, versions string) string {
	return fmt.Sprintf(`{"package":{"packageName":%q,"versionRange":%q}}`, name, versions)
}

func onAPI(text string) string {
	data, _ := json.Marshal(api(text))
	return `{"gvk":` + string(data) + `}`
}

func onRule(rule string) string { return fmt.Sprintf(`{"cel":{"rule":%q}}`, rule) }

func compound(operator string, parts ...string) string {
	return fmt.Sprintf(`{%q:{"constraints":[%s]}}`, operator, strings.Join(parts, ","))
}

// scenario is a request for the package a, and its answer.
type scenario struct {
	name string
	// catalog is called main and has priority 0. More are "name priority", and
	// their content may also be "down" or "loading".
	catalog string
	more    map[string]string

	pkg, version, channel, kube string
	// installed is a version from main, or "version catalog".
	installed string
	// cameFrom is the channel that was recorded with it.
	cameFrom string
	origin   string
	// others are "package [installed] [rolling=V] [wants=V] [unsettled]".
	others          []string
	serves          string
	ignore, require bool

	want string
}

type serving struct {
	Cluster
	api catalog.API
}

func (s serving) Serves(api catalog.API) bool { return api == s.api }

func (s *scenario) request(t testing.TB) Request {
	version, err := ParseRange(s.version)
	require.NoError(t, err)
	req := Request{
		Package: cmp.Or(s.pkg, "a"), Version: version, Channel: s.channel, KubeVersion: s.kube,
		IgnoreEdges: s.ignore, RequireDependencies: s.require, Origin: s.origin,
	}
	if s.catalog != "" {
		req.Catalogs = []Catalog{{Name: "main", Index: index(t, s.catalog)}}
	}
	for header, text := range s.more {
		c := Catalog{Loading: text == "loading"}
		_, err := fmt.Sscan(header, &c.Name, &c.Priority)
		require.NoError(t, err)
		if text != "down" && text != "loading" {
			c.Index = index(t, text)
		}
		req.Catalogs = append(req.Catalogs, c)
	}
	if s.installed != "" {
		version, source, _ := strings.Cut(s.installed, " ")
		req.Installed = &Choice{Bundle: stored(t, req.Catalogs, req.Package, version), Catalog: cmp.Or(source, "main"), Channel: s.cameFrom}
	}
	var operators []*Operator
	for _, other := range s.others {
		operators = append(operators, operator(t, req.Catalogs, strings.Fields(other)))
	}
	req.Cluster = serving{Fixed(operators...), api(s.serves)}
	return req
}

func operator(t testing.TB, catalogs []Catalog, words []string) *Operator {
	o := &Operator{Name: "my-" + words[0], Package: words[0]}
	for _, word := range words[1:] {
		switch key, version, _ := strings.Cut(word, "="); key {
		case "unsettled":
			o.Unsettled = true
		case "rolling":
			o.Rolling = stored(t, catalogs, o.Package, version)
		case "wants":
			o.Wanted = append(o.Wanted, stored(t, catalogs, o.Package, version))
		default:
			o.Installed = stored(t, catalogs, o.Package, word)
		}
	}
	return o
}

// stored rebuilds a bundle as a controller does, whether or not a catalog has it.
func stored(t testing.TB, catalogs []Catalog, pkg, version string) *catalog.Bundle {
	name := pkg + ".v" + version
	var properties []catalog.Property
	for _, c := range catalogs {
		if p := c.Index.Package(pkg); p != nil && p.Bundle(name) != nil {
			properties = p.Bundle(name).Properties()
		}
	}
	b, err := catalog.NewBundle(pkg, name, version, "example.com/"+pkg+":"+version, properties)
	require.NoError(t, err)
	return b
}

// answer writes down everything that Resolve returned.
func answer(plan *Plan, err error) string {
	if f, ok := errors.AsType[*Failure](err); ok {
		return map[bool]string{true: "waiting "}[f.Waiting] + f.Reason + ": " + f.Message
	} else if err != nil {
		return err.Error()
	}
	head := "stay at " + plan.Target.Bundle.Version.String()
	if len(plan.Path) > 0 {
		var versions []string
		for _, hop := range plan.Path {
			versions = append(versions, hop.Bundle.Version.String())
		}
		head = strings.Join(versions, " > ")
	}
	if plan.Target.Catalog != "main" {
		head += " from " + plan.Target.Catalog
	}
	if channel := plan.Target.Channel; channel != "stable" && channel != "" {
		head += " in " + channel
	}
	lines := []string{head}
	for _, n := range plan.Needs {
		words := []string{"need", n.Bundle.String(), n.Channel, n.Operator, map[bool]string{true: "pending"}[n.Pending], map[bool]string{true: "cycle"}[n.Cycle]}
		if n.Catalog != "main" {
			words = append(words, n.Catalog)
		}
		lines = append(lines, strings.Join(strings.Fields(strings.Join(words, " ")), " "))
	}
	if plan.HeldBack != "" {
		lines = append(lines, "held: "+plan.HeldBack)
	}
	return strings.Join(slices.Concat(lines, plan.Notes, plan.Deprecations), "\n")
}

func run(t *testing.T, scenarios []scenario) {
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			want := strings.ReplaceAll(strings.TrimSpace(s.want), "\t", "")
			assert.Equal(t, want, answer(Resolve(t.Context(), s.request(t))))
		})
	}
}
