package cluster

import "strings"

// nearest returns the name that typed is most likely a slip for, or "".
func nearest(typed string, names []string) string {
	best, limit := "", max(2, len(typed)/4)
	for _, name := range names {
		if d := distance(strings.ToLower(typed), name); d <= limit {
			best, limit = name, d-1
		}
	}
	return best
}

func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
