package main

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"sync/atomic"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/waybill-dev/waybill/api/v1alpha1"
	"github.com/waybill-dev/waybill/test/controlplane"
)

// services stands in for the pods behind every Service that Waybill applies.
// It answers the API server over the certificate that Waybill issued for that
// Service: it admits everything, converts by changing apiVersion alone, and
// serves aggregated APIs that have no resources.
type services struct {
	kube  kubernetes.Interface
	plane *controlplane.ControlPlane
	// stops is used only by the informer's handler, which gets one event at a time.
	stops map[cache.ObjectName]func()

	admissions, conversions atomic.Int64
}

func startServices(ctx context.Context, kube kubernetes.Interface, plane *controlplane.ControlPlane) (*services, error) {
	s := &services{kube: kube, plane: plane, stops: map[cache.ObjectName]func(){}}
	factory := informers.NewSharedInformerFactoryWithOptions(kube, 0,
		informers.WithTweakListOptions(func(o *metav1.ListOptions) { o.LabelSelector = v1alpha1.ManagedLabel }))
	_, err := factory.Core().V1().Services().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(obj any) {
			service := obj.(*corev1.Service)
			s.stops[cache.MetaObjectToName(service)] = s.serve(ctx, service)
		},
		DeleteFunc: func(obj any) {
			if name, err := cache.DeletionHandlingObjectToName(obj); err == nil {
				s.stops[name]()
				delete(s.stops, name)
			}
		},
	})
	factory.Start(ctx.Done())
	return s, err
}

func (s *services) serve(ctx context.Context, service *corev1.Service) (stop func()) {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /", s.review)
	mux.HandleFunc("GET /apis/{group}/{version}", discover)
	server := httptest.NewUnstartedServer(mux)
	server.Config.ErrorLog = log.New(io.Discard, "", 0) // The API server reports a failed handshake.
	server.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return s.issued(ctx, service) }}
	server.StartTLS()
	undo := s.plane.Route(service.Namespace, service.Name, server.Listener.Addr().String())

	// Only an APIService needs endpoints. If they cannot be made, its own status says so.
	endpoints := s.kube.DiscoveryV1().EndpointSlices(service.Namespace)
	_, _ = endpoints.Create(ctx, endpointsOf(service), metav1.CreateOptions{})
	return func() {
		_ = endpoints.Delete(ctx, service.Name, metav1.DeleteOptions{})
		undo()
		server.Close()
	}
}

// issued finds the certificate that is valid for a Service.
func (s *services) issued(ctx context.Context, service *corev1.Service) (*tls.Config, error) {
	secrets, err := s.kube.CoreV1().Secrets(service.Namespace).List(ctx, metav1.ListOptions{LabelSelector: v1alpha1.ManagedLabel})
	if err != nil {
		return nil, err
	}
	host := service.Name + "." + service.Namespace + ".svc"
	for _, secret := range secrets.Items {
		pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey], secret.Data[corev1.TLSPrivateKeyKey])
		if err == nil && pair.Leaf.VerifyHostname(host) == nil {
			return &tls.Config{Certificates: []tls.Certificate{pair}}, nil
		}
	}
	return nil, fmt.Errorf("no certificate is issued for %s", host)
}

// endpointsOf has an address that leads nowhere. The API server only looks for
// a ready endpoint, and then calls the Service's cluster IP, which is routed.
func endpointsOf(service *corev1.Service) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Name: service.Name, Labels: map[string]string{discoveryv1.LabelServiceName: service.Name}},
		AddressType: discoveryv1.AddressTypeFQDN,
		Endpoints:   []discoveryv1.Endpoint{{Addresses: []string{"stand-in.invalid"}}},
	}
	for _, port := range service.Spec.Ports {
		slice.Ports = append(slice.Ports, discoveryv1.EndpointPort{Name: &port.Name, Port: &port.Port})
	}
	return slice
}

// review answers an AdmissionReview or a ConversionReview, in either version.
func (s *services) review(w http.ResponseWriter, r *http.Request) {
	var asked struct {
		metav1.TypeMeta
		Request apiextensionsv1.ConversionRequest // Of an admission request, the UID is enough.
	}
	if err := json.NewDecoder(r.Body).Decode(&asked); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if asked.Kind == "AdmissionReview" {
		s.admissions.Add(1)
		answer(w, admissionv1.AdmissionReview{TypeMeta: asked.TypeMeta, Response: &admissionv1.AdmissionResponse{UID: asked.Request.UID, Allowed: true}})
		return
	}
	response := &apiextensionsv1.ConversionResponse{UID: asked.Request.UID, Result: metav1.Status{Status: metav1.StatusSuccess}}
	for _, raw := range asked.Request.Objects {
		object := &unstructured.Unstructured{}
		if err := object.UnmarshalJSON(raw.Raw); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		object.SetAPIVersion(asked.Request.DesiredAPIVersion)
		response.ConvertedObjects = append(response.ConvertedObjects, runtime.RawExtension{Object: object})
	}
	s.conversions.Add(1)
	answer(w, apiextensionsv1.ConversionReview{TypeMeta: asked.TypeMeta, Response: response})
}

func discover(w http.ResponseWriter, r *http.Request) {
	answer(w, metav1.APIResourceList{
		TypeMeta:     metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"},
		GroupVersion: r.PathValue("group") + "/" + r.PathValue("version"),
	})
}

func answer(w http.ResponseWriter, body any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body) // The API server reports a broken answer.
}
