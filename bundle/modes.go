package bundle

import (
	"slices"
	"strings"

	olm "github.com/operator-framework/api/pkg/operators/v1alpha1"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

// TargetsAnnotation tells an operator's pods which namespaces to watch. It is empty for all.
const TargetsAnnotation = "olm.targetNamespaces"

// DefaultScope is what a first install of the bundle watches, given no namespaces. A plain bundle has none.
func (b *Bundle) DefaultScope() v1alpha1.WatchScope {
	switch {
	case b.csv == nil:
		return ""
	case b.csv.modes()[olm.InstallModeTypeAllNamespaces]:
		return v1alpha1.WatchAllNamespaces
	}
	return v1alpha1.WatchOwnNamespace
}

func (c *csv) modes() olm.InstallModeSet {
	modes := olm.InstallModeSet{}
	for _, mode := range c.Spec.InstallModes {
		if mode.Supported {
			modes[mode.Type] = true
		}
	}
	return modes
}

func describeModes(modes olm.InstallModeSet) string {
	var names []string
	for mode := range modes {
		names = append(names, string(mode))
	}
	slices.Sort(names)
	return strings.Join(names, ", ")
}

// targets returns the namespaces that the operator watches, or nil for all. With
// none to watch, it keeps to scope, which is "" where it has had none.
func (c *csv) targets(namespace string, watch []string, scope v1alpha1.WatchScope) ([]string, error) {
	modes := c.modes()
	switch all := modes[olm.InstallModeTypeAllNamespaces]; {
	case len(modes) == 0:
		return nil, c.errorf("spec.installModes supports no mode")
	case len(watch) > 0:
	case scope != "" && !modes[olm.InstallModeType(scope)]:
		return nil, c.errorf("the operator runs in the install mode %s, which does not change by itself, and this version supports only %s. To change it, %s",
			scope, describeModes(modes), scopeRemedy(modes, namespace))
	case all && scope != v1alpha1.WatchOwnNamespace:
		return nil, nil
	default:
		watch = []string{namespace}
	}
	watch = slices.Compact(slices.Sorted(slices.Values(watch)))
	var needed []olm.InstallModeType
	if len(watch) > 1 {
		needed = append(needed, olm.InstallModeTypeMultiNamespace)
	}
	if slices.Contains(watch, namespace) {
		needed = append(needed, olm.InstallModeTypeOwnNamespace)
	} else if len(watch) == 1 {
		needed = append(needed, olm.InstallModeTypeSingleNamespace)
	}
	for _, mode := range needed {
		if !modes[mode] {
			return nil, c.errorf("watching %s needs the install mode %s, and the bundle supports only %s: %s",
				some(watch), mode, describeModes(modes), modeRemedy(modes))
		}
	}
	return watch, nil
}

func scopeRemedy(modes olm.InstallModeSet, namespace string) string {
	switch {
	case modes[olm.InstallModeTypeOwnNamespace]:
		return "set watchNamespaces to [" + namespace + "]"
	case modes[olm.InstallModeTypeAllNamespaces]:
		return "roll out the installed version with watchNamespaces: [" + namespace + "], and then remove that field as you upgrade"
	}
	return modeRemedy(modes)
}

func modeRemedy(modes olm.InstallModeSet) string {
	switch {
	case modes[olm.InstallModeTypeAllNamespaces] || modes[olm.InstallModeTypeOwnNamespace]:
		return "change watchNamespaces or leave it out"
	case modes[olm.InstallModeTypeSingleNamespace]:
		return "set watchNamespaces to one namespace other than the install namespace"
	}
	return "set watchNamespaces to several namespaces other than the install namespace"
}
