package dashboard

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/waybill-dev/waybill/internal/cli/report"
	"github.com/waybill-dev/waybill/test/staged"
)

const (
	patience = 30 * time.Second
	tick     = 20 * time.Millisecond
)

func request(t require.TestingT, method, url, host string) (int, string) {
	req, err := http.NewRequest(method, url, nil)
	require.NoError(t, err)
	req.Host = host
	response, err := http.DefaultClient.Do(req)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(body)
}

func getJSON[T any](t require.TestingT, url string) (value T) {
	code, body := request(t, http.MethodGet, url, "")
	require.Equal(t, http.StatusOK, code, body)
	require.NoError(t, json.Unmarshal([]byte(body), &value))
	return value
}

// settled returns an Operator's JSON once its catalog has been read, or has failed to be.
func settled(t *testing.T, url string) (d detail) {
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		d = getJSON[detail](t, url)
		assert.NotContains(t, d.Graph.Note, "Reading")
	}, patience, tick)
	return d
}

func TestAnswersOnlyLocalReads(t *testing.T) {
	url, _ := serve(t, plane.Config, "localhost:0")
	for host, want := range map[string]int{
		"localhost:9000": 200, "127.0.0.1": 200, "[::1]:8480": 200,
		"rebound.example": 403, "localhost.rebound.example:8480": 403, "127.0.0.1.rebound.example": 403,
	} {
		for _, path := range []string{"/", "/api/operators"} {
			code, _ := request(t, http.MethodGet, url+path, host)
			assert.Equal(t, want, code, host)
		}
	}
	code, _ := request(t, http.MethodPost, url+"/api/operators", "")
	assert.Equal(t, http.StatusMethodNotAllowed, code)

	for _, address := range []string{":0", "0.0.0.0:0", "[::]:0", "host.example:0", "8480"} {
		_, err := Listen(address)
		assert.ErrorContains(t, err, "127.0.0.1", address)
	}
}

func TestJSON(t *testing.T) {
	populate(t)
	url, _ := serve(t, plane.Config, "127.0.0.1:0")

	var order []string
	for _, op := range getJSON[report.List[report.Operator]](t, url+"/api/operators").Items {
		order = append(order, op.Name+" "+string(op.State))
	}
	assert.Equal(t, []string{"autoscaler Stalled", "queue Progressing", "charts Held", "certificates Ready", "markup Ready"}, order)
	assert.EqualValues(t, 15, getJSON[report.List[report.Catalog]](t, url+"/api/catalogs").Items[0].Bundles)

	d := settled(t, url+"/api/operators/autoscaler")
	assert.Equal(t, "stable", d.Graph.Channel)
	assert.Empty(t, d.Graph.Note)
	assert.Len(t, d.Unhealthy, 1)
	require.Len(t, d.Events, 1)
	assert.True(t, d.Events[0].Warning)

	d = settled(t, url+"/api/operators/certificates")
	assert.Equal(t, []string{"autoscaler"}, d.NeededBy)
	assert.Empty(t, d.Events)

	for _, path := range []string{"/api/operators/none", "/operators/none"} {
		code, _ := request(t, http.MethodGet, url+path, "")
		assert.Equal(t, http.StatusNotFound, code)
	}
}

func TestSaysWhatTheUserMayNotRead(t *testing.T) {
	require.NoError(t, staged.Apply(t.Context(), populate(t), `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: reader}
rules: [{apiGroups: [operators.operatorframework.io], resources: [operators, catalogs], verbs: [list, watch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reader}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: reader}]`))
	config := rest.CopyConfig(plane.Config)
	config.Impersonate.UserName = "reader"
	c, _ := connect(t, config)
	require.Eventually(t, func() bool { _, err := c.Operators(t.Context()); return err == nil }, patience, tick)

	url, _ := serve(t, config, "127.0.0.1:0")
	d := settled(t, url+"/api/operators/autoscaler")
	assert.Contains(t, d.EventsError, "no permission")
	assert.Contains(t, d.UnhealthyError, "no permission")
	assert.Contains(t, d.Graph.Note, "cannot read Catalog community from this machine")
	assert.Equal(t, "2.4.0:installed 2.5.0:on-the-way 2.7.0:on-the-way 2.7.1:target", nodesOf(d.Graph))

	_, page := request(t, http.MethodGet, url+"/operators/autoscaler", "")
	assert.Equal(t, 2, strings.Count(page, "They cannot be shown"))
}
