package rollout

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/bundle"
	"github.com/waybill-dev/waybill/internal/fault"
)

func TestCheckEntry(t *testing.T) {
	entry := &v1alpha1.BundleFacts{Package: "kiln", Name: "kilnoperator.v1.2.0", Version: "1.2.0+5"}
	for _, c := range []struct{ pkg, name, version, want string }{
		{"kiln", "any", "1.2.0", ""},
		{"kiln", "any", "v1.2", ""},
		{"", "kilnoperator.v1.2.0", "1.2.0", ""},
		{"", "kiln.v1.2.0", "1.2.0", ""},
		{"", "", "", ""},
		{"oven", "kilnoperator.v1.2.0", "1.2.0", "it holds the package oven, and the catalog lists it in kiln"},
		{"", "oven.v1.2.0", "1.2.0", "it holds oven.v1.2.0"},
		{"kiln", "any", "1.1.0", "it holds version 1.1.0, and the catalog lists it as 1.2.0+5"},
		{"kiln", "any", "1.2.0-rc.1", "it holds version 1.2.0-rc.1"},
	} {
		b := &bundle.Bundle{Package: c.pkg, Name: c.name, Version: c.version}
		assert.NoError(t, checkEntry(nil, b))
		if c.want == "" {
			assert.NoError(t, checkEntry(entry, b), c)
		} else {
			assert.ErrorContains(t, checkEntry(entry, b), c.want)
		}
	}
}

func TestCheckKubeVersion(t *testing.T) {
	for _, c := range []struct {
		minimum, cluster, reason string
		retry                    bool
	}{
		{"1.34.3", "v1.34.3-eks-1a2b", "", false},
		{"1.9", "v1.34.3", "", false},
		{"1.34.4-0", "v1.34.3", v1alpha1.ReasonKubernetesTooOld, true},
		{"new", "v1.34.3", v1alpha1.ReasonInvalidBundle, false},
	} {
		err := checkKubeVersion(&v1alpha1.Release{}, c.minimum, c.cluster)
		if c.reason == "" {
			assert.NoError(t, err, c)
			continue
		}
		f := fault.As(err)
		require.NotNil(t, f, c)
		assert.Equal(t, fault.Error{Reason: c.reason, Message: f.Message, Stalled: true, Retry: c.retry}, *f)
	}
}
