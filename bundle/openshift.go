package bundle

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// ServiceCAKey is where OpenShift puts its CA in a ConfigMap that asks for it.
const ServiceCAKey = "service-ca.crt"

// openShiftAnnotation reads one that OpenShift's service CA operator acts on.
func openShiftAnnotation(m *manifest, name string) string {
	annotations := at(m.tree(), "metadata", "annotations")
	return cmp.Or(text(annotations, "service.beta.openshift.io/"+name), text(annotations, "service.alpha.openshift.io/"+name))
}

func asksForCA(m *manifest) bool {
	inject, _ := strconv.ParseBool(openShiftAnnotation(m, "inject-cabundle"))
	return inject
}

// addOpenShiftCertificates stands in for OpenShift's service CA operator where there is none.
func (r *renderer) addOpenShiftCertificates() error {
	var services, configMaps []*manifest
	for _, service := range r.all(kindService) {
		secret := openShiftAnnotation(service, "serving-cert-secret-name")
		if secret != "" && r.objects[identity{kindSecret, service.GetNamespace(), secret}] == nil && r.secrets[service.GetName()] != secret {
			services = append(services, service)
		}
	}
	if r.Rendering.Revision >= revisionOLM {
		configMaps = slices.DeleteFunc(r.all(kindConfigMap), func(m *manifest) bool { return !asksForCA(m) })
	}
	if len(services)+len(configMaps) == 0 || r.serves(kindServiceCA.WithVersion("v1")) {
		return nil
	}
	for _, service := range services {
		secret := openShiftAnnotation(service, "serving-cert-secret-name")
		if service.GetNamespace() != r.Namespace || asSubdomain(secret) != secret {
			r.warn(service.sayf("gets no serving certificate: that takes a Service of the install namespace and a valid Secret name"))
			continue
		}
		r.issue(service.GetName(), secret, true)
	}
	for _, m := range configMaps {
		r.trustAll(m)
	}
	for _, m := range r.all() {
		if m.Certificate == "" {
			m.Certificate = r.certificateUsedBy(m)
		}
	}
	return nil
}

// trustAll has a ConfigMap hold the CAs of all certificates, since on OpenShift one CA signs for every Service.
func (r *renderer) trustAll(configMap *manifest) {
	if configMap.tree()["immutable"] == true {
		return
	}
	if len(r.certificates) == 0 {
		// A pod that mounts the key does not start without it, and few programs take an empty list of CAs.
		name := uniqueName(r.Name, "service-ca")
		r.issue(name, name, false)
	}
	configMap.Certificate = JoinCertificates(slices.Sorted(maps.Keys(r.certificates)))
	ensure(configMap.tree(), "data")[ServiceCAKey] = ""
}

func (r *renderer) certificateUsedBy(m *manifest) string {
	if m.kind() == kindDeployment && m.GetNamespace() == r.Namespace {
		for _, volume := range each(at(m.pod(), "spec"), "volumes") {
			if secret := text(at(volume, "secret"), "secretName"); r.certificates[secret] != nil {
				return secret
			}
		}
	}
	if !asksForCA(m) {
		return ""
	}
	var secrets []string
	for _, config := range clientConfigs(m) {
		if service := at(config, "service"); service["namespace"] == r.Namespace {
			secrets = append(secrets, r.secrets[text(service, "name")])
		}
	}
	slices.Sort(secrets)
	secrets = slices.Compact(secrets)
	if len(secrets) > 0 && secrets[0] != "" && (len(secrets) == 1 || r.Rendering.Revision >= revisionOLM) {
		return JoinCertificates(secrets)
	}
	r.warn(m.sayf("asks for OpenShift's service CA, which this cluster lacks"))
	return ""
}

// JoinCertificates makes an Object's Certificate of the names of Secrets.
func JoinCertificates(secrets []string) string { return strings.Join(secrets, ",") }

// SplitCertificates returns the names of the Secrets in an Object's Certificate.
func SplitCertificates(certificate string) []string {
	return strings.FieldsFunc(certificate, func(r rune) bool { return r == ',' })
}
