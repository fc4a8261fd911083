package yamldoc

// IsJSON reports whether Read takes data for JSON, and not for YAML.
func IsJSON(data []byte) bool {
	_, ok := readJSON(data)
	return ok
}
