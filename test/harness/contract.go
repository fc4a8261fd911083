package harness

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/waybill-dev/waybill/api/v1alpha1"
)

// Contract sees every state that any Operator is ever stored in, and checks the
// rules of the status contract on each.
type Contract struct {
	mu       sync.Mutex
	history  map[types.UID][]*v1alpha1.Operator
	breaches []error
}

// WatchContract returns once it is watching, and watches until ctx ends.
func WatchContract(ctx context.Context, config *rest.Config) (*Contract, error) {
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	informers, err := cache.New(config, cache.Options{Scheme: scheme, DefaultTransform: cache.TransformStripManagedFields()})
	if err != nil {
		return nil, err
	}
	informer, err := informers.GetInformer(ctx, &v1alpha1.Operator{})
	if err != nil {
		return nil, err
	}
	c := &Contract{history: map[types.UID][]*v1alpha1.Operator{}}
	if _, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    c.see,
		UpdateFunc: func(_, obj any) { c.see(obj) },
	}); err != nil {
		return nil, err
	}
	go func() { _ = informers.Start(ctx) }()
	if !informers.WaitForCacheSync(ctx) {
		return nil, errors.New("the Operators cannot be watched")
	}
	return c, nil
}

func (c *Contract) see(obj any) {
	op, ok := obj.(*v1alpha1.Operator)
	if !ok {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	before := &v1alpha1.Operator{}
	if past := c.history[op.UID]; len(past) > 0 {
		before = past[len(past)-1]
	}
	c.history[op.UID] = append(c.history[op.UID], op)
	for _, rule := range BrokenRules(before, op) {
		c.breaches = append(c.breaches, fmt.Errorf("the Operator %s breaks the rule that %s: %s", op.Name, rule, Describe(op)))
	}
}

// Breaches returns every breach so far, or nil.
func (c *Contract) Breaches() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return errors.Join(c.breaches...)
}

// History returns the states of op so far, oldest first, and whether op's own is among them yet.
func (c *Contract) History(op *v1alpha1.Operator) ([]*v1alpha1.Operator, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	past := slices.Clone(c.history[op.UID])
	return past, slices.ContainsFunc(past, func(seen *v1alpha1.Operator) bool { return seen.ResourceVersion == op.ResourceVersion })
}

// BrokenRules names the rules of the status contract that the change from before to op breaks.
func BrokenRules(before, op *v1alpha1.Operator) (broken []string) {
	rule := func(holds bool, text string) {
		if !holds {
			broken = append(broken, text)
		}
	}
	status := &op.Status
	if status.ObservedGeneration == -1 {
		rule(status.InstalledVersion == "" && status.ResolvedVersion == "", "an unseen Operator claims nothing")
		return broken
	}
	find := func(conditionType string) metav1.Condition { return Condition(status.Conditions, conditionType) }
	isTrue := func(conditionType string) bool { return meta.IsStatusConditionTrue(status.Conditions, conditionType) }
	for _, name := range []string{"Resolved", "Installed", "Healthy", "Ready", "Stalled", "UpgradeHeld", "Deprecated", "Drifted"} {
		c, always := find(name), slices.Contains([]string{"Resolved", "Installed", "Healthy", "Ready"}, name)
		rule(c.Type != "" || !always, name+" is always present")
		rule(c.Type == "" || always || isTrue(name), name+" is present only while True")
		rule(c.Type == "" || name == "Installed" && isTrue(name) || c.ObservedGeneration == status.ObservedGeneration, name+" carries the observed generation")
		rule(len(c.Message) <= 4096 && (c.Type == "" || c.Message != ""), name+" has a message within 4 KiB")
	}
	installed, was := find("Installed"), Condition(before.Status.Conditions, "Installed")
	converged := isTrue("Installed") && installed.ObservedGeneration == status.ObservedGeneration
	resolution := find("Resolved").Status

	rule(status.ObservedGeneration >= max(before.Status.ObservedGeneration, 1) && status.ObservedGeneration <= op.Generation, "observedGeneration only moves up to the generation")
	rule(isTrue("Installed") == (status.InstalledVersion != ""), "Installed is True exactly when a version is installed")
	rule((status.InstalledVersion == "") == (status.InstalledBundleSource == "") && (status.InstalledVersion == "") == (status.InstalledDigest == ""), "the installed fields are set together")
	rule(status.InstalledVersion != "" || before.Status.InstalledVersion == "" || op.DeletionTimestamp != nil, "nothing but an uninstall erases the installed fields")
	rule(installed.ObservedGeneration <= status.ObservedGeneration && (was.Status != metav1.ConditionTrue || installed.ObservedGeneration >= was.ObservedGeneration), "Installed's generation never goes back")
	rule(resolution != metav1.ConditionFalse || status.ResolvedVersion == "" && status.ResolvedBundleSource == "" && len(status.UpgradePath) == 0, "a failed resolution names no bundle")
	rule(resolution != metav1.ConditionFalse || isTrue("Stalled") || op.DeletionTimestamp != nil, "a failed resolution is Stalled")
	rule(resolution != metav1.ConditionTrue || status.ResolvedVersion != "" && status.ResolvedBundleSource != "", "a resolution names its bundle")
	rule(len(status.UpgradePath) == 0 || status.UpgradePath[len(status.UpgradePath)-1] == status.ResolvedVersion, "the path ends at the target")
	rule(!isTrue("Ready") || converged && isTrue("Healthy") && !isTrue("Stalled") && resolution != metav1.ConditionFalse, "Ready needs a converged, healthy generation")
	rule(!isTrue("Ready") || resolution != metav1.ConditionTrue || isTrue("UpgradeHeld") || status.InstalledBundleSource == status.ResolvedBundleSource,
		"Ready with no hold means that the resolved bundle is installed")
	return broken
}
