package bundle

import (
	"cmp"
	"maps"
	"math"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
)

// endpoint is where the API server reaches an operator.
type endpoint struct {
	service, secret string
	port            int32
}

// certificateMounts are where controller-runtime and the apiserver library look for a certificate.
var certificateMounts = []struct{ volume, folder, cert, key string }{
	{"webhook-cert", "/tmp/k8s-webhook-server/serving-certs", "tls.crt", "tls.key"},
	{"apiservice-cert", "/apiserver.local.config/certificates", "apiserver.crt", "apiserver.key"},
}

// expose gives a Deployment a Service and a certificate. Both have the names
// that OLM gives them, which operators rely on.
func (r *renderer) expose(purpose, name string, port int32, target *intstr.IntOrString) (endpoint, error) {
	if !r.csv.hasDeployment(name) {
		return endpoint{}, r.csv.errorf("%s is served by the Deployment %q, which spec.install does not have", purpose, name)
	}
	deployment := r.local(kindDeployment, name)
	to := endpoint{service: asLabel(name, "-service"), port: cmp.Or(port, 443)}
	if len(validation.IsValidPortNum(int(to.port))) > 0 {
		return endpoint{}, r.csv.errorf("%s has containerPort %d, which is no port", purpose, port)
	}
	to.secret = to.service + "-cert"
	// A Service's name must begin with a letter, and "a.b" and "a-b" must not share one.
	if to.service[0] <= '9' || deployment.Certificate != to.secret && r.secrets[to.service] != "" {
		to.service = hashedLabel("operator-"+name, name, "-service")
		to.secret = to.service + "-cert"
	}
	service := r.local(kindService, to.service)
	if deployment.Certificate == "" {
		var err error
		if service, err = r.addService(deployment, to); err != nil {
			return endpoint{}, err
		}
		r.issue(to.service, to.secret, false)
		mountCertificate(at(deployment.pod(), "spec"), to.secret)
		deployment.Certificate = to.secret
	}
	var targetPort any = int64(to.port)
	if target != nil && target.Type == intstr.String {
		targetPort = target.StrVal
	} else if target != nil && target.IntVal != 0 {
		targetPort = int64(target.IntVal)
	}
	if len(list(service.spec(), "ports")) > maxEntries {
		return endpoint{}, service.errorf("has more than the limit of %d ports", maxEntries)
	}
	to.port = addPort(service.spec(), to.port, targetPort)
	return to, nil
}

// addService takes over a shipped Service of the same name, with its labels and ports.
func (r *renderer) addService(deployment *manifest, to endpoint) (service *manifest, err error) {
	if shipped := r.local(kindSecret, to.secret); shipped != nil {
		r.warn(shipped.sayf("replaced by the certificate for Service %s", to.service))
		delete(r.objects, identify(shipped.Unstructured))
	}
	service = r.local(kindService, to.service)
	if service == nil {
		if service, err = r.generate(kindService.WithVersion("v1"), r.Namespace, to.service, &corev1.Service{}); err != nil {
			return nil, err
		}
	}
	selector := at(deployment.spec(), "selector", "matchLabels")
	if at(deployment.spec(), "selector")["matchExpressions"] != nil {
		selector = at(deployment.pod(), "metadata", "labels")
	}
	spec := ensure(service.tree(), "spec")
	spec["selector"] = maps.Clone(selector)
	if spec["clusterIP"] == corev1.ClusterIPNone {
		// The API server cannot call a headless Service.
		delete(spec, "clusterIP")
		delete(spec, "clusterIPs")
	}
	return service, nil
}

// addPort returns the Service's port that leads to target: the wanted one, or the next that is free.
func addPort(spec tree, port int32, target any) int32 {
	targets := map[any]any{}
	for _, existing := range each(spec, "ports") {
		targets[existing["port"]] = cmp.Or(existing["targetPort"], existing["port"])
	}
	for targets[int64(port)] != nil && targets[int64(port)] != target {
		port = port%math.MaxUint16 + 1
	}
	if targets[int64(port)] == nil {
		spec["ports"] = append(list(spec, "ports"), tree{"port": int64(port), "protocol": "TCP", "targetPort": target})
		// Of several ports, each needs a name.
		for _, existing := range each(spec, "ports") {
			setDefault(existing, "name", text(existing, "port"))
		}
	}
	return port
}

func (r *renderer) issue(service, secret string, optional bool) {
	if r.certificates[secret] == nil {
		r.certificates[secret] = &Certificate{Secret: secret, Optional: optional}
	}
	host := service + "." + r.Namespace
	certificate := r.certificates[secret]
	certificate.DNSNames = append(certificate.DNSNames, host+".svc", host+".svc.cluster.local", host, service)
	if r.secrets[service] == "" {
		r.secrets[service] = secret
	}
}

// mountCertificate puts the certificate at both paths of every container, in place of what was there.
func mountCertificate(pod tree, secret string) {
	displaced := map[string]bool{}
	for _, ours := range certificateMounts {
		for _, container := range each(pod, "containers") {
			keep(container, "volumeMounts", func(mount tree) bool {
				inTheWay := strings.HasPrefix(path.Clean(text(mount, "mountPath"))+"/", ours.folder+"/")
				if inTheWay {
					displaced[text(mount, "name")] = true
				}
				return !inTheWay
			})
			container["volumeMounts"] = append(list(container, "volumeMounts"), tree{"name": ours.volume, "mountPath": ours.folder, "readOnly": true})
		}
		put(pod, "volumes", tree{"name": ours.volume, "secret": tree{"secretName": secret, "items": []any{
			tree{"key": corev1.TLSCertKey, "path": ours.cert},
			tree{"key": corev1.TLSPrivateKeyKey, "path": ours.key},
		}}})
	}
	for _, container := range each(pod, "initContainers", "containers") {
		for _, mount := range each(container, "volumeMounts") {
			delete(displaced, text(mount, "name"))
		}
	}
	keep(pod, "volumes", func(volume tree) bool { return !displaced[text(volume, "name")] })
}
