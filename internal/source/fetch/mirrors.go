package fetch

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
)

// Mirrors maps prefixes of image references to what replaces them. A pointer
// to it is the value of a repeatable FROM=TO flag.
type Mirrors map[string]string

// Set adds one FROM=TO pair.
func (m *Mirrors) Set(pair string) error {
	from, to, _ := strings.Cut(pair, "=")
	from, to = strings.TrimRight(from, "/"), strings.TrimRight(to, "/")
	if !isPrefix(from) || !isPrefix(to) {
		return errors.New("a mirror is FROM=TO, each a registry host with an optional path and no scheme or tag, " +
			"such as registry.example/team=mirror.example/team")
	}
	from = canonical(from)
	if earlier, ok := (*m)[from]; ok && earlier != to {
		return fmt.Errorf("%s already has the mirror %s; give each prefix one mirror", from, earlier)
	}
	if *m == nil {
		*m = Mirrors{}
	}
	(*m)[from] = to
	return nil
}

// String lists the pairs in order.
func (m Mirrors) String() string {
	pairs := slices.Sorted(maps.Keys(m))
	for i, from := range pairs {
		pairs[i] = from + "=" + m[from]
	}
	return strings.Join(pairs, ",")
}

// Type names the flag's argument in help texts.
func (Mirrors) Type() string { return "FROM=TO" }

// Rewrite replaces the longest prefix of ref that has a mirror and ends where
// a path element does. A reference that matches none is returned as it is.
func (m Mirrors) Rewrite(ref string) string {
	if len(m) == 0 || ref == "" {
		return ref
	}
	full := qualify(ref)
	repository, _, _ := strings.Cut(full, "@")
	if colon := strings.LastIndexByte(repository, ':'); colon > strings.LastIndexByte(repository, '/') {
		repository = repository[:colon]
	}
	for end := len(repository); end > 0; end = strings.LastIndexByte(repository[:end], '/') {
		if to, ok := m[repository[:end]]; ok {
			return to + full[end:]
		}
	}
	return ref
}

// defaultHost is the registry that a reference with no host means.
const defaultHost = "docker.io"

// qualify spells out the host and the library folder that a short name implies.
func qualify(ref string) string {
	if first, _, ok := strings.Cut(ref, "/"); !ok || !isHost(first) {
		ref = defaultHost + "/" + ref
	}
	ref = canonical(ref)
	if rest, ok := strings.CutPrefix(ref, defaultHost+"/"); ok && !strings.Contains(rest, "/") {
		return defaultHost + "/library/" + rest
	}
	return ref
}

// canonical gives the host at the start of a reference or prefix its one spelling.
func canonical(prefix string) string {
	first, _, _ := strings.Cut(prefix, "/")
	host := strings.TrimSuffix(strings.ToLower(first), ":443")
	if host == "index."+defaultHost || host == "registry-1."+defaultHost {
		host = defaultHost
	}
	return host + prefix[len(first):]
}

func isHost(element string) bool {
	return element == "localhost" || strings.ContainsAny(element, ".:")
}

func isPrefix(prefix string) bool {
	host, _, _ := strings.Cut(prefix, "/")
	_, err := name.NewRepository(prefix + "/image")
	return err == nil && isHost(host) && !strings.Contains(prefix, "//")
}
