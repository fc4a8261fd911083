package catalog

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

// The API holds no longer name or image reference.
const (
	maxNameBytes  = 253
	maxImageBytes = 1024
)

// packageName is the rule for an Operator's spec.packageName.
var packageName = regexp.MustCompile(`^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$`)

var errPackageName = errors.New("no Operator can name its package; a package's name has only letters, digits, '-', '_' and '.', " +
	"and begins and ends with a letter or digit")

// checkName refuses a name that could forge a line or hold an escape. Names go
// into status, Events, metrics and terminals as they are.
func checkName(what, name string, maxBytes int) error {
	if len(name) > maxBytes {
		return fmt.Errorf("%s is longer than %d bytes", what, maxBytes)
	}
	if strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return fmt.Errorf("%s, %q, holds a line break or another character that cannot be printed", what, name)
	}
	return nil
}

// checkNames checks all the names that a bundle brings, besides its own and its package's.
func (b *Bundle) checkNames() error {
	if err := checkName("its image", b.Image, maxImageBytes); err != nil {
		return err
	}
	for _, api := range b.Provides {
		if err := api.checkNames(); err != nil {
			return err
		}
	}
	return checkRequiredNames(b.Requires)
}

func (a API) checkNames() error {
	return errors.Join(
		checkName("the group of an API", a.Group, maxNameBytes),
		checkName("the version of an API", a.Version, maxNameBytes),
		checkName("the kind of an API", a.Kind, maxNameBytes))
}

// checkRequiredNames lets a package through that no Operator can name: no catalog
// offers it, so the resolver tells the dependent what is missing.
func checkRequiredNames(requirements []Requirement) error {
	for _, r := range requirements {
		err := errors.Join(
			checkName("a package that it needs", r.Package, maxNameBytes),
			r.API.checkNames(),
			checkRequiredNames(r.All),
			checkRequiredNames(r.Any))
		if err != nil {
			return err
		}
	}
	return nil
}
