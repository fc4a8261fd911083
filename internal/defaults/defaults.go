// Package defaults reads the settings for the whole cluster: the ConfigMap that people
// write, and the controller's copy of what it has accepted. The controller and
// `waybill plan` both use it, so that they see the same.
package defaults

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/internal/fault"
	"github.com/waybill-dev/waybill/internal/plan"
)

// The keys of the controller's copy.
const (
	// acceptedKey holds a list of Workloads as JSON, the latest first.
	acceptedKey = "accepted.json"
	formatKey   = "format"
)

// format is the version of the copy's format.
const format = 1

// Reading is the two ConfigMaps. Either is nil if it does not exist.
type Reading struct {
	Written, Accepted *corev1.ConfigMap
}

// Read reads them in the controller's namespace. With an error, it returns what it has read so far.
func Read(ctx context.Context, reader client.Reader, namespace string) (r Reading, err error) {
	if r.Accepted, err = get(ctx, reader, namespace, v1alpha1.AcceptedDefaultsConfigMap); err != nil {
		return r, err
	}
	if err := r.checkFormat(); err != nil {
		return r, err
	}
	r.Written, err = get(ctx, reader, namespace, v1alpha1.DefaultsConfigMap)
	return r, err
}

// checkFormat fails for a copy that must be neither believed nor replaced.
func (r Reading) checkFormat() error {
	if r.Accepted == nil {
		return nil
	}
	if found, err := strconv.Atoi(r.Accepted.Data[formatKey]); err == nil && found > format {
		return fault.Permanent(v1alpha1.ReasonUnknownFormat,
			"its copy in ConfigMap %s has format %d, which a later release of Waybill wrote. Run that release, or delete the copy", v1alpha1.AcceptedDefaultsConfigMap, found)
	}
	return nil
}

func get(ctx context.Context, reader client.Reader, namespace, name string) (*corev1.ConfigMap, error) {
	configMap := &corev1.ConfigMap{}
	switch err := reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, configMap); {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, fault.API(err, "reading ConfigMap %s", name)
	}
	return configMap, nil
}

// Defaults returns what a reading comes to. readErr is Read's error. last is the result
// of the reading before, if there was one: the copy in the cluster may lag behind it.
func (r Reading) Defaults(last plan.Defaults, readErr error) plan.Defaults {
	if last.Latest == nil {
		last = r.Stored()
	}
	d := plan.Defaults{Latest: last.Latest, Earlier: last.Earlier}
	if readErr != nil {
		d.Problem, d.Unknown = "cannot be read: "+readErr.Error(), d.Latest == nil
		return d
	}
	if r.Written == nil && d.Latest == nil {
		return d
	}
	latest, err := content(r.Written)
	if err != nil {
		d.Problem = "is not valid, and changes nothing until it is corrected: " + err.Error()
		return d
	}
	if d.Latest != nil && plan.DefaultsHash(d.Latest) != plan.DefaultsHash(latest) {
		d.Earlier = append([]*v1alpha1.Workloads{d.Latest}, d.Earlier...)
	}
	d.Latest = latest
	return d
}

// content is empty for a nil ConfigMap.
func content(configMap *corev1.ConfigMap) (*v1alpha1.Workloads, error) {
	if configMap == nil || len(configMap.Data)+len(configMap.BinaryData) == 0 {
		return &v1alpha1.Workloads{}, nil
	}
	// kubectl puts a file that is not UTF-8 into binaryData.
	data, found := configMap.BinaryData[v1alpha1.DefaultsKey]
	if text, isText := configMap.Data[v1alpha1.DefaultsKey]; isText {
		data, found = []byte(text), true
	}
	if !found {
		return nil, fmt.Errorf("it has keys, but none is named %s", v1alpha1.DefaultsKey)
	}
	workloads, err := Parse(data)
	if err != nil {
		return nil, fmt.Errorf("key %s: %w", v1alpha1.DefaultsKey, err)
	}
	return workloads, nil
}

// Stored returns what the controller's copy holds. One that is damaged, or in a later format, holds nothing.
func (r Reading) Stored() plan.Defaults {
	var all []*v1alpha1.Workloads
	if r.Accepted == nil || r.checkFormat() != nil || json.Unmarshal([]byte(r.Accepted.Data[acceptedKey]), &all) != nil || len(all) == 0 {
		return plan.Defaults{}
	}
	return plan.Defaults{Latest: all[0], Earlier: all[1:]}
}

// ToStore returns the data of a copy that holds d.
func ToStore(d plan.Defaults) map[string]string {
	data, _ := json.Marshal(append([]*v1alpha1.Workloads{d.Latest}, d.Earlier...)) // They were decoded from JSON.
	return map[string]string{formatKey: strconv.Itoa(format), acceptedKey: string(data)}
}
