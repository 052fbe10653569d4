package model

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Suggest returns `; did you mean "x"?` for the choice nearest to a mistyped
// word, or nothing if none is near.
func Suggest(word string, choices []string) string {
	if len(word) > MaxNameBytes {
		return ""
	}
	best, bestDistance := "", max(min(2, len(word)/2), len(word)/3)+1
	for _, choice := range choices {
		distance := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(choice))
		if len(word) >= 3 && strings.HasPrefix(choice, word) {
			distance = min(distance, 1)
		}
		if distance < bestDistance || distance == bestDistance && choice < best {
			best, bestDistance = choice, distance
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", best)
}
