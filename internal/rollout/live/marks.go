package live

// The marks that Waybill leaves on the objects it applies. Stored objects
// carry them from release to release, so they never change.
const (
	// ManagedLabel is on every applied object, and stays on one that is kept.
	// Its value is the version of this set of marks.
	ManagedLabel = "waybill.dev/managed"
	// ManagedValue is the current value of ManagedLabel.
	ManagedValue = "v1"

	// KeptByAnnotation names the last owner of an object that was left behind.
	KeptByAnnotation = "waybill.dev/kept-by"

	// TrustAnnotation is a hash of the CA bundle that an object holds.
	TrustAnnotation = "waybill.dev/trust"
	// ServingAnnotation is a hash of the certificate that an object holds or mounts.
	ServingAnnotation = "waybill.dev/serving"
	// DueAnnotation is when a certificate's Secret next needs attention.
	DueAnnotation = "waybill.dev/renew-at"
	// ExpiryAnnotation is when the certificate in a Secret expires.
	ExpiryAnnotation = "waybill.dev/expires-at"

	// ReleaseFinalizer holds a workload that is being deleted until its pods have
	// ended, and the data that names it as an owner has been released.
	ReleaseFinalizer = "waybill.dev/release-data"

	// StorageManager changes a CRD's versions for a migration. It differs from the
	// FieldManager of any owner, so that the next forced apply takes those changes back.
	StorageManager = "waybill-storage"

	recordPrefix  = "package.waybill.dev/"
	ownerPrefix   = "owner.waybill.dev/"
	managerPrefix = "waybill/"
)

// OwnerAnnotation is the key of owner's claim on an object. Its value is a hash
// of the content that owner wants there.
func OwnerAnnotation(owner string) string { return ownerPrefix + owner }

// FieldManager is the name that owner applies under. Each owner has its own, so
// that identical objects can be shared and left one owner at a time.
func FieldManager(owner string) string { return managerPrefix + owner }
