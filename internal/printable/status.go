package printable

const (
	maxMessageBytes = 4096
	// MaxListed bounds each list of findings in a status.
	MaxListed = 20
)

// Message makes text, which may come from a catalog or a bundle, fit for status.
func Message(text string) string { return Truncate(Text(text), maxMessageBytes) }

// Findings does the same for a list, with a line for each.
func Findings(findings []string) []string {
	var lines []string
	for _, finding := range findings[:min(len(findings), MaxListed)] {
		lines = append(lines, Truncate(Line(finding), maxMessageBytes/4))
	}
	return lines
}
