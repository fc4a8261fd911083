package finalizer

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestDeletedWithCRD(t *testing.T) {
	// lived is an object's metadata by the seconds of its creation and deletion. 0 is never.
	lived := func(created, deleted int64) *metav1.ObjectMeta {
		meta := &metav1.ObjectMeta{CreationTimestamp: metav1.Unix(created, 0)}
		if deleted != 0 {
			meta.DeletionTimestamp = new(metav1.Unix(deleted, 0))
		}
		return meta
	}
	for name, c := range map[string]struct {
		obj, crd *metav1.ObjectMeta
		want     bool
	}{
		"not deleted":                            {lived(2, 0), lived(1, 3), false},
		"deleted alone":                          {lived(2, 3), lived(1, 0), false},
		"all within a second":                    {lived(1, 1), lived(1, 0), false},
		"the CRD is being deleted":               {lived(2, 3), lived(1, 3), true},
		"the CRD was deleted afterwards":         {lived(2, 3), lived(1, 4), true},
		"the CRD is gone":                        {lived(2, 3), nil, true},
		"deleted under an earlier CRD":           {lived(2, 3), lived(4, 0), true},
		"the CRD was replaced within the second": {lived(2, 3), lived(3, 0), true},
		"older than the CRD, and deleted since":  {lived(2, 5), lived(4, 0), false},
	} {
		assert.Equal(t, c.want, DeletedWithCRD(c.obj, c.crd), name)
	}
}
