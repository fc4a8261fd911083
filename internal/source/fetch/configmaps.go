package fetch

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
)

func (f *Fetcher) fetchConfigMaps(ctx context.Context, sources []v1alpha1.ConfigMapSource, req request) (*Content, error) {
	draft, err := f.cache.draft(req.kind)
	if err != nil {
		return nil, err
	}
	defer draft.discard()

	digests := map[string]string{}
	for _, source := range sources {
		folder, err := cleanPath(source.Path)
		if err != nil {
			return nil, err
		}
		if err := checkLength(folder); err != nil {
			return nil, err
		}
		files, err := f.configMap(ctx, source.Name)
		if err != nil {
			return nil, err
		}
		for _, key := range slices.Sorted(maps.Keys(files)) {
			name := path.Join(folder, key)
			if draft.occupied(name) {
				return nil, invalid("%q of ConfigMap %s collides with a file of an earlier one; rename the key, or change the path",
					name, source.Name)
			}
			if err := draft.add(name, bytes.NewReader(files[key])); err != nil {
				return nil, err
			}
			digests[name] = digestOf(files[key])
		}
	}

	// The digest depends on the files alone, and not on how they are spread over ConfigMaps.
	sum := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(digests)) {
		_, _ = fmt.Fprintf(sum, "%q %s\n", name, digests[name])
	}
	return f.finish(draft, formatDigest(sum), req)
}

// configMap returns the values of a ConfigMap, both text and binary.
func (f *Fetcher) configMap(ctx context.Context, name string) (map[string][]byte, error) {
	if f.options.Reader == nil {
		return nil, invalid("ConfigMap %s cannot be read without a cluster", name)
	}
	key, configMap := client.ObjectKey{Namespace: f.options.Namespace, Name: name}, &corev1.ConfigMap{}
	switch err := f.options.Reader.Get(ctx, key, configMap); {
	case apierrors.IsNotFound(err):
		return nil, fault.Blocked(v1alpha1.ReasonSourceNotFound, "ConfigMap %s does not exist; create it in that namespace", key)
	case err != nil:
		return nil, apiFault("ConfigMap "+key.String(), err)
	}
	files := map[string][]byte{}
	maps.Copy(files, configMap.BinaryData)
	for key, text := range configMap.Data {
		files[key] = []byte(text)
	}
	return files, nil
}
