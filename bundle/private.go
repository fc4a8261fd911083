package bundle

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	hidden = "<hidden>"
	// minHidden is the length below which a value is hidden only in quotes, since it would match parts of words.
	minHidden = 4
)

// Conceal hides in a message the values of patches, of workloads.env and of
// the bundle's Secrets. An API server or a webhook may quote any of them.
func (r *Rendered) Conceal(message string) string {
	var forms []string
	for _, value := range r.Private {
		inJSON, _ := json.Marshal(value)
		for _, quoted := range []string{`"` + value + `"`, strconv.Quote(value), string(inJSON)} {
			if len(value) < minHidden {
				forms = append(forms, quoted)
			} else {
				forms = append(forms, quoted[1:len(quoted)-1])
			}
		}
		if len(value) >= minHidden {
			forms = append(forms, base64.StdEncoding.EncodeToString([]byte(value)))
		}
	}
	// Where one value begins another, the longer must go first.
	slices.SortFunc(forms, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, form := range forms {
		if strings.Contains(message, form) {
			pairs = append(pairs, form, hidden)
		}
	}
	return strings.NewReplacer(pairs...).Replace(message)
}

// privateValues returns what Conceal hides.
func (r *renderer) privateValues() []string {
	values := r.private
	if r.Workloads != nil {
		for _, variable := range r.Workloads.Env {
			values = append(values, variable.Value)
		}
	}
	for _, secret := range r.all(kindSecret) {
		data := at(secret.tree(), "data")
		for key := range data {
			decoded, _ := base64.StdEncoding.DecodeString(text(data, key)) // It has been validated.
			values = append(values, text(data, key), string(decoded), strings.TrimSpace(string(decoded)))
		}
	}
	values = slices.DeleteFunc(values, func(value string) bool { return value == "" })
	slices.Sort(values)
	return slices.Compact(values)
}

// recordPrivate notes the values that a patch has brought into an object. Those
// that the object had before, such as its containers' names, are no secret.
func (r *renderer) recordPrivate(before, after *manifest) {
	if after.kind().Group == rbacGroup {
		return // Its values are the verbs and resources that a refusal has to name.
	}
	known := map[string]bool{}
	eachValue(before.tree(), func(value string) { known[value] = true })
	eachValue(after.tree(), func(value string) {
		if !known[value] {
			r.private = append(r.private, value)
		}
	})
}

// runsIntoValue recognizes a key that a slip has joined to its value, as in {password:hunter2}.
func runsIntoValue(key string) bool { return strings.ContainsAny(key, ":= ") }

// eachValue visits the text and the numbers in a tree, and the keys that hold a value.
func eachValue(value any, visit func(string)) {
	switch v := value.(type) {
	case tree:
		for key, item := range v {
			if runsIntoValue(key) {
				visit(key)
			}
			eachValue(item, visit)
		}
	case []any:
		for _, item := range v {
			eachValue(item, visit)
		}
	case bool:
	default:
		if written, ok := spelling(value); ok {
			visit(written)
		}
	}
}

var pathPrefix = regexp.MustCompile(`^[\w./$~\[\]-]*`)

// upToValue cuts a path where its key has run into a value, as in {value:hunter2}.
func upToValue(path string) string {
	if prefix := pathPrefix.FindString(path); prefix != path {
		return prefix + "…"
	}
	return path
}

var unknownAlias = regexp.MustCompile(`unknown anchor '(.*)' referenced`)

// withoutAlias rewords the one error of the YAML parser that quotes its input,
// which is for an unquoted value that begins with an asterisk.
func withoutAlias(err error, data []byte) error {
	match := unknownAlias.FindStringSubmatch(err.Error())
	if match == nil {
		return err
	}
	before, _, _ := bytes.Cut(data, []byte("*"+match[1]))
	return fmt.Errorf("not valid YAML: line %d: a value that begins with * needs quotes, or an anchor to refer to", bytes.Count(before, []byte("\n"))+1)
}
