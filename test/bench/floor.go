package main

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/operator-framework/operator-registry/alpha/declcfg"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/bundle"
)

const floorAgent = "floor"

// application is one object, ready to be sent.
type application struct {
	path string
	body []byte
}

// floor returns how long one client takes to apply the subjects' objects one after
// another. Rendering and encoding come before the clock starts, and no answer is decoded.
func (c *cluster) floor(ctx context.Context, subjects ...subject) (span, error) {
	var applications []application
	for _, s := range subjects {
		rendered, err := render(s)
		if err != nil {
			return 0, fmt.Errorf("rendering %s: %w", s.name, err)
		}
		applications = append(applications, rendered...)
	}
	config := rest.CopyConfig(c.account)
	config.UserAgent, config.WarningHandler = floorAgent, rest.NoWarnings{}
	plain, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return 0, err
	}
	if err := awaitIdle(ctx); err != nil {
		return 0, err
	}
	began := time.Now()
	for _, a := range applications {
		apply := plain.RESTClient().Patch(types.ApplyPatchType).AbsPath(a.path).Param("fieldManager", floorAgent).Param("force", "true")
		if err := apply.Body(a.body).Do(ctx).Error(); err != nil {
			return 0, fmt.Errorf("applying %s: %w", a.path, err)
		}
	}
	return between(began, time.Now()), nil
}

func render(s subject) ([]application, error) {
	loaded, err := bundle.Load(s.files)
	if err != nil {
		return nil, err
	}
	rendered, err := loaded.Render(bundle.Options{Name: s.name, Namespace: s.name, Rendering: v1alpha1.Rendering{Revision: bundle.Revision, TenantRoles: true}})
	if err != nil {
		return nil, err
	}
	applications := make([]application, len(rendered.Objects))
	for i, o := range rendered.Objects {
		resource, _ := meta.UnsafeGuessKindToResource(o.GroupVersionKind()) // right for Kubernetes' own kinds
		prefix := path.Join("/apis", o.GetAPIVersion())
		if resource.Group == "" {
			prefix = "/api/v1"
		}
		if o.GetNamespace() != "" {
			prefix = path.Join(prefix, "namespaces", o.GetNamespace())
		}
		applications[i].path = path.Join(prefix, resource.Resource, o.GetName())
		if applications[i].body, err = o.MarshalJSON(); err != nil {
			return nil, err
		}
	}
	return applications, nil
}

// catalogFloor returns how long it takes to pull a catalog to disk, and walk it doing nothing.
func (b *bench) catalogFloor(ctx context.Context, ref string) (span, error) {
	dir := filepath.Join(b.dir, "pulled")
	defer os.RemoveAll(dir)
	if err := awaitIdle(ctx); err != nil {
		return 0, err
	}
	began := time.Now()
	if err := pull(ctx, ref, dir); err != nil {
		return 0, fmt.Errorf("pulling %s: %w", ref, err)
	}
	err := declcfg.WalkMetasFS(ctx, os.DirFS(dir), func(_ string, _ *declcfg.Meta, err error) error { return err })
	return between(began, time.Now()), err
}

func pull(ctx context.Context, ref, dir string) error {
	parsed, err := name.ParseReference(ref)
	if err != nil {
		return err
	}
	image, err := remote.Image(parsed, remote.WithContext(ctx))
	if err != nil {
		return err
	}
	stream := mutate.Extract(image)
	defer stream.Close()
	for archive := tar.NewReader(stream); ; {
		switch header, err := archive.Next(); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case header.Typeflag == tar.TypeReg && fs.ValidPath(header.Name):
			if err := save(filepath.Join(dir, header.Name), archive); err != nil {
				return err
			}
		}
	}
}

func save(path string, content io.Reader) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
