package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/operator-framework/operator-registry/alpha/property"
	"golang.org/x/sync/errgroup"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/bundle"
	"github.com/waybill-dev/waybill/internal/rollout/live"
)

// subject is one bundle of the corpus.
type subject struct {
	// id is its folder, as <package>/<version>.
	id, dir            string
	pkg, name, version string
	namespace          string
	scope              v1alpha1.WatchScope
	footprint          footprint
	// essentials are the API paths of its CRDs and Deployments.
	essentials []string
	// unreadable says why it cannot be published.
	unreadable error
	// image is set once it is published.
	image string
}

// readSubjects reads the bundles that match a pattern or, with none, all of them.
func readSubjects(root string, patterns []string) ([]*subject, error) {
	bundles := filepath.Join(root, "bundles")
	if len(patterns) == 0 {
		patterns = []string{"*"}
	}
	var ids []string
	for _, pattern := range patterns {
		glob := pattern
		if path.Dir(glob) == "." {
			glob += "/*"
		}
		matches, err := fs.Glob(os.DirFS(bundles), glob+"/manifests")
		if err != nil {
			return nil, fmt.Errorf("%q: %w", pattern, err)
		} else if len(matches) == 0 {
			return nil, fmt.Errorf("no bundle in %s matches %q; its folders must be <package>/<version>", bundles, pattern)
		}
		for _, match := range matches {
			ids = append(ids, path.Dir(match))
		}
	}
	slices.Sort(ids)

	var subjects []*subject
	var readers errgroup.Group
	readers.SetLimit(runtime.GOMAXPROCS(0))
	for _, id := range slices.Compact(ids) {
		s := &subject{id: id, dir: filepath.Join(bundles, id)}
		subjects = append(subjects, s)
		readers.Go(func() error {
			s.unreadable = s.read()
			return nil
		})
	}
	return subjects, readers.Wait()
}

func (s *subject) read() error {
	b, err := bundle.Load(os.DirFS(s.dir))
	if err != nil {
		return err
	}
	metadata, err := b.Metadata()
	if err != nil {
		return err
	}
	if len(metadata.Warnings) > 0 {
		return errors.New(metadata.Warnings[0])
	}
	s.pkg, s.name, s.version, s.namespace = b.Package, b.Name, b.Version, b.DefaultNamespace(b.Package)
	s.scope = b.DefaultScope()
	s.footprint = footprint{
		whole: slices.ContainsFunc(metadata.Properties, isRequirement),
		owns:  []string{"package " + s.pkg, namespaceClaim(s.namespace)},
	}
	// If it cannot be rendered, it is for the controller to say so.
	if rendered, err := b.Render(bundle.Options{}); err == nil {
		for _, object := range rendered.Objects {
			s.footprint.add(object)
			switch object.GroupVersionKind().GroupKind() {
			case live.CRD:
				s.essentials = append(s.essentials, crdsPath+"/"+object.GetName())
			case live.Deployment:
				s.essentials = append(s.essentials, path.Join("/apis/apps/v1/namespaces", object.GetNamespace(), "deployments", object.GetName()))
			}
		}
	}
	return nil
}

func isRequirement(p bundle.Property) bool {
	return slices.Contains([]string{property.TypePackageRequired, property.TypeGVKRequired, property.TypeConstraint}, p.Type)
}
