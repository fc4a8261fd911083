package fields

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

func annotation(key string) fieldpath.Path {
	return fieldpath.MakePathOrDie("metadata", "annotations", key)
}

// installerMarks are written only by whoever installs an object.
var installerMarks = []fieldpath.Path{annotation(corev1.LastAppliedConfigAnnotation), annotation("meta.helm.sh/release-name")}

// untracked is the manager that the server makes up for what an object had before its first apply.
const untracked = "before-first-apply"

// neverInherited decide when an object is deleted, also by a tool that still lists it as its own.
var neverInherited = fieldpath.NewSet(
	fieldpath.MakePathOrDie("metadata", "finalizers"),
	fieldpath.MakePathOrDie("metadata", "ownerReferences"),
	annotation("helm.sh/resource-policy"),
	annotation("argocd.argoproj.io/sync-options"),
	annotation("kustomize.toolkit.fluxcd.io/prune"),
)

// Inherit takes over all the fields of those who installed an object that is being
// adopted. They are the managers who have set something that is wanted. One who
// has only added to the object keeps what it added.
func (c *Comparison) Inherit() {
	for i, other := range c.others {
		if other.foreign() && other.Subresource == "" && (other.Manager == untracked || c.installedBy(other.set)) {
			inherited := other.set.RecursiveDifference(neverInherited)
			c.ours, c.others[i].set, c.reassigned = c.ours.Union(inherited), other.set.Difference(inherited), true
		}
	}
}

func (c *Comparison) installedBy(set *fieldpath.Set) bool {
	installed := slices.ContainsFunc(installerMarks, set.Has)
	set.Leaves().Iterate(func(path fieldpath.Path) {
		installed = installed || !path.Equals(replicas) && !isMerged(path) && valueAt(c.Wanted.Object, path) != nil
	})
	return installed
}
