package main

import (
	"context"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/controlplane"
	"github.com/waybill-dev/waybill/test/fixture"
)

// The count is only worth something if a bundle can miss it, so each outcome gets a bundle made for it.
func TestEachOutcomeIsReached(t *testing.T) {
	needCorpus(t)
	env.Create(t, &rbacv1.ClusterRole{ObjectMeta: named("taken")})
	root := t.TempDir()
	for _, b := range []fixture.Bundle{
		{Package: "sound", Version: "1.0.0"},
		{Package: "sound", Version: "2.0.0"},
		{Package: "dependent", Version: "1.0.0", Requires: map[string]string{"sound": "1.0.0"}},
		{Package: "orphan", Version: "1.0.0", Requires: map[string]string{"absent": "1.0.0"}},
		{Package: "garbled", Version: "1.0.0", Extra: map[string]string{"manifests/extra.yaml": "{"}},
		{Package: "colliding", Version: "1.0.0", Extra: map[string]string{"manifests/extra.yaml": "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: taken}}"}},
		{Package: "crashing", Version: "1.0.0", State: controlplane.StateFailing},
	} {
		require.NoError(t, b.Write(filepath.Join(root, "bundles", b.Package, b.Version)))
	}
	subjects, err := readSubjects(root, nil)
	require.NoError(t, err)
	require.NoError(t, env.publish(t.Context(), root, subjects))
	t.Cleanup(func() {
		assert.NoError(t, env.Client.Delete(context.Background(), &v1alpha1.Catalog{ObjectMeta: named(catalogName)}))
	})

	var results []result
	outcomes := map[string]outcome{}
	env.tryAll(t.Context(), subjects, 4, func(r result) { results, outcomes[r.id] = append(results, r), r.outcome })
	var printed strings.Builder
	assert.EqualError(t, report(&printed, results), "1 of the bundles failed")
	assert.Equal(t, map[string]outcome{
		"sound/1.0.0": throughOperator, "sound/2.0.0": throughOperator, "dependent/1.0.0": throughOperator,
		"orphan/1.0.0": alone, "garbled/1.0.0": refused, "colliding/1.0.0": refused, "crashing/1.0.0": failed,
	}, outcomes, printed.String())
	assert.Contains(t, printed.String(), "Installed 4 of 7 bundles")
	assert.Contains(t, printed.String(), "manifests/extra.yaml")
	assert.Contains(t, printed.String(), "it stalled half installed: WorkloadFailed")
}
