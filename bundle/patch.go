package bundle

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/blang/semver/v4"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/yamldoc"
	"github.com/waybill-dev/waybill/resolver"
)

// applyPatches makes the user's patches. A patch may hold a password, so every
// message about one names places and quotes no value.
func (r *renderer) applyPatches() error {
	for i, patch := range r.Patches {
		if _, err := parsePatch(patch); err != nil {
			return fmt.Errorf("%s: %w", patchField(i), err)
		}
		if err := checkNextLine([]byte(patch.Patch)); err != nil && !r.Accepted {
			return fmt.Errorf("%s: %w", patchField(i), err)
		}
		if err := yamldoc.CheckRepeatedKeys([]byte(patch.Patch)); err != nil && !r.Accepted {
			return fmt.Errorf("%s: %w", patchField(i), err)
		}
		applies, err := patchApplies(patch, r.Version)
		if err != nil {
			return fmt.Errorf("%s.versions: %w", patchField(i), err)
		}
		if !applies {
			r.warn(fmt.Sprintf("%s is left out: it is for versions %s, and this is %s", patchField(i), patch.Versions, r.Version))
			continue
		}
		if err := r.applyPatch(i, patch); err != nil {
			return err
		}
	}
	return nil
}

func patchField(index int) string { return fmt.Sprintf("%spatches[%d]", settingsPrefix, index) }

func hasVersions(patch v1alpha1.Patch) bool { return strings.TrimSpace(patch.Versions) != "" }

// patchApplies reports whether a patch is for a bundle's version, which may be empty.
func patchApplies(patch v1alpha1.Patch, version string) (bool, error) {
	if !hasVersions(patch) {
		return true, nil
	}
	versions, err := resolver.ParseRange(patch.Versions)
	if err != nil {
		return false, err
	}
	parsed, err := semver.ParseTolerant(version)
	switch {
	case err == nil:
		return versions.Contains(parsed), nil
	case versions.String() == "*":
		return true, nil
	}
	return false, errors.New(`the bundle has no version such as 1.2.3 to hold it against: leave it out, or set it to "*"`)
}

func (r *renderer) applyPatch(index int, patch v1alpha1.Patch) error {
	// A rule that is added to every ClusterRole is meant for the operator, and not for all who may view.
	reachesUnasked := givesNoRight(patch)
	matches := func(m *manifest) bool {
		return m.GetKind() == patch.Target.Kind && (patch.Target.Name == "" && (reachesUnasked || !m.unasked) || m.GetName() == patch.Target.Name)
	}
	matched := false
	for _, m := range r.all() {
		if !matches(m) {
			continue
		}
		matched = true
		next, err := r.patched(m, index, patch)
		if err != nil {
			return err
		}
		r.store(index, patch, m, next)
	}
	for i, m := range r.awaited {
		if m == nil || !matches(m) {
			continue
		}
		matched = true
		r.warn(fmt.Sprintf("%s waits for the cluster to serve %s", patchField(index), m.GetKind()))
		// Trying it now keeps a patch that fails from stopping repairs on the day that the kind appears.
		next, err := r.patched(m, index, patch)
		if err == nil {
			r.awaited[i] = next
		} else if !r.Accepted {
			return err
		}
	}
	if matched {
		return nil
	}
	target := strings.TrimSpace(patch.Target.Kind + " " + patch.Target.Name)
	return r.unmatched(patch, fmt.Sprintf("%s matches nothing: the bundle has no %s", patchField(index), target), r.namesOf(patch.Target.Kind))
}

// givesNoRight reports whether a patch deletes its objects, or only merges metadata that aggregates no role.
func givesNoRight(patch v1alpha1.Patch) bool {
	document, _ := parsePatch(patch) // applyPatches has checked it.
	mapping, _ := document.(tree)
	if mapping[directive] == "delete" {
		return true
	}
	for label := range at(mapping, "metadata", "labels") {
		if strings.Contains(label, "aggregate") {
			return false
		}
	}
	return len(mapping) == 1 && mapping["metadata"] != nil
}

// unmatched reports that a patch, or a part of it, has nothing to change. present is what it could have named.
func (r *renderer) unmatched(patch v1alpha1.Patch, message string, present []string) error {
	if patch.Optional || r.Accepted {
		r.warn(message)
		return nil
	}
	if len(present) > 0 {
		message += ", only " + some(present)
	}
	return fmt.Errorf("%s. Correct the patch, set its versions to a range that leaves this version out, or set optional: true", message)
}

func (r *renderer) namesOf(kind string) []string {
	var names []string
	for _, m := range append(r.all(), r.awaited...) {
		if m != nil && m.GetKind() == kind {
			names = append(names, m.GetName())
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// store puts what a patch made of m, which is nil if it deleted m, in m's place.
func (r *renderer) store(index int, patch v1alpha1.Patch, m, next *manifest) {
	id := identify(m.Unstructured)
	if next == nil {
		r.recordOverrides(index, patch, m, newManifest(m.file, tree{}))
		delete(r.objects, id)
		return
	}
	if r.unpatched[id] == nil {
		r.unpatched[id] = newManifest(m.file, m.tree())
	}
	r.recordOverrides(index, patch, m, next)
	r.recordPrivate(m, next)
	m.Unstructured, m.private = next.Unstructured, true
}

// parsePatch returns a tree for a merge patch, and a list for a JSON patch.
func parsePatch(patch v1alpha1.Patch) (any, error) {
	documents, err := yamldoc.Read(strings.NewReader(patch.Patch))
	if err != nil {
		return nil, withoutAlias(err, []byte(patch.Patch))
	}
	if len(documents) == 1 {
		switch documents[0].(type) {
		case tree, []any:
			return documents[0], nil
		}
	}
	return nil, errors.New("must be one mapping (a strategic merge patch) or one list (a JSON 6902 patch)")
}

// patched returns what a patch makes of m, or nil if it deletes m. It leaves m as it is.
func (r *renderer) patched(m *manifest, index int, patch v1alpha1.Patch) (*manifest, error) {
	failure := func(err error) error {
		return fmt.Errorf("%s does not apply to %s %s: %w", patchField(index), m.GetKind(), m.GetName(), err)
	}
	// Merging consumes a patch, so each object gets its own.
	document, err := parsePatch(patch)
	if err != nil {
		return nil, failure(err)
	}
	mapping, _ := document.(tree)
	if mapping[directive] == "delete" {
		return nil, nil
	}
	review := reviewMerge(m, mapping, patch.Optional)
	for _, entry := range review.missing {
		message := fmt.Sprintf("%s matches nothing in %s %s: it has no %s", patchField(index), m.GetKind(), m.GetName(), entry.path)
		if err := r.unmatched(patch, message, entry.present); err != nil {
			return nil, err
		}
	}
	next, dropped, err := merge(m, document)
	if err != nil {
		// The review knows the place, where the library does not say.
		return nil, failure(cmp.Or(review.problem, err))
	}
	if problem := cmp.Or(review.problem, dropped); problem != nil {
		return next, r.refuse(failure(problem))
	}
	return next, nil
}
