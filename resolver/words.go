package resolver

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/waybill-dev/waybill/catalog"
)

// sentenceList writes "a, b and c". It shows only the start of a long list.
func sentenceList(words []string, conjunction string) string {
	const maxWords = 12
	if len(words) > maxWords {
		words = append(slices.Clone(words[:maxWords-1]), fmt.Sprintf("%d more", len(words)-maxWords+1))
	}
	last := len(words) - 1
	if last < 1 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:last], ", ") + " " + conjunction + " " + words[last]
}

// counted writes "channel a" or "channels a and b".
func counted(noun string, names []string) string {
	if len(names) > 1 {
		noun += "s"
	}
	return noun + " " + sentenceList(names, "and")
}

// versionList starts with the newest.
func versionList(bundles []*catalog.Bundle) string {
	slices.SortFunc(bundles, func(a, b *catalog.Bundle) int { return b.Compare(a) })
	versions := make([]string, len(bundles))
	for i, b := range bundles {
		versions[i] = b.Version.String()
	}
	return sentenceList(slices.Compact(versions), "and")
}

func listedIn(channels []*catalog.Channel) []*catalog.Bundle {
	var bundles []*catalog.Bundle
	for _, c := range channels {
		for _, e := range c.Entries {
			bundles = append(bundles, e.Bundle)
		}
	}
	return bundles
}

func channelNames(channels []*catalog.Channel) []string {
	names := make([]string, len(channels))
	for i, c := range channels {
		names[i] = c.Name
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func oneLine(text string) string { return strings.ReplaceAll(text, "\n", " ") }

func capitalize(text string) string { return strings.ToUpper(text[:1]) + text[1:] }

// suggest offers the names that typed may be a slip for, or a part of.
func suggest(typed string, names []string, otherwise string) string {
	const maxSuggestions = 3
	typed = strings.ToLower(typed)
	tolerance := min(3, 1+len(typed)/6)
	score := map[string]int{}
	var near []string
	for _, name := range names {
		lower := strings.ToLower(name)
		distance := tolerance + 1
		if abs(len(lower)-len(typed)) <= tolerance {
			distance = EditDistance(typed, lower)
		}
		partial := min(len(typed), len(lower)) >= 3 && (strings.Contains(lower, typed) || strings.HasPrefix(typed, lower))
		if _, seen := score[name]; !seen && ((distance <= tolerance && distance < len(typed)) || partial) {
			score[name], near = distance, append(near, name)
		}
	}
	if len(near) == 0 {
		return otherwise
	}
	slices.SortFunc(near, func(a, b string) int {
		return cmp.Or(cmp.Compare(score[a], score[b]), cmp.Compare(len(a), len(b)), strings.Compare(a, b))
	})
	return "Did you mean " + sentenceList(near[:min(maxSuggestions, len(near))], "or") + "?"
}

func abs(n int) int { return max(n, -n) }

// EditDistance counts bytes inserted, removed, replaced or swapped with a neighbour.
func EditDistance(a, b string) int {
	older, old, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := 1; i <= len(a); i++ {
		older, old, row = old, row, older
		row[0] = i
		for j := 1; j <= len(b); j++ {
			row[j] = 1 + min(old[j], row[j-1], old[j-1])
			if a[i-1] == b[j-1] {
				row[j] = old[j-1]
			} else if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], 1+older[j-2])
			}
		}
	}
	return row[len(b)]
}
