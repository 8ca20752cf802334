package dashboard

import (
	"crypto/sha256"
	"fmt"
	"html/template"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/bollard-go/bollard/internal/display"
)

// Every stored string goes through formatText or truncateText before it is shown, and through
// neither in a link.
var templateFunctions = template.FuncMap{
	"formatText":     formatText,
	"truncateText":   truncateText,
	"escapeLines":    display.EscapeLines,
	"encodeField":    url.QueryEscape,
	"getRowID":       getRowID,
	"formatCount":    formatCount,
	"formatBytes":    formatBytes,
	"formatDuration": formatDuration,
	"formatRelative": formatRelative,
	"formatTime":     func(t time.Time) string { return t.UTC().Format(time.DateTime + " UTC") },
	"capitalize":     capitalize,
	"formatPreview":  formatPreview,
	"toLower":        strings.ToLower,
}

func formatText(s string) string   { return display.Text(s).String() }
func truncateText(s string) string { return display.Text(s).Truncate() }

// getRowID returns the element ID by which a refresh recognizes the row of key.
func getRowID(key string) string { return fmt.Sprintf("row-%.12x", sha256.Sum256([]byte(key))) }

// capitalize is for the dashboard's own ASCII labels.
func capitalize(label string) string { return strings.ToUpper(label[:1]) + label[1:] }

// formatCount inserts thousands separators into a count that is not negative.
func formatCount(count int64) string {
	digits := strconv.FormatInt(count, 10)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// formatQuantity is [display.Pluralize] with thousands separators.
func formatQuantity[N int | int64](count N, noun string) string {
	_, noun, _ = strings.Cut(display.Pluralize(count, noun), " ")
	return formatCount(int64(count)) + " " + noun
}

func formatBytes(size int) string {
	switch {
	case size >= 1<<20:
		return fmt.Sprintf("%.1f MiB", float64(size)/(1<<20))
	case size >= 1<<10:
		return fmt.Sprintf("%.1f KiB", float64(size)/(1<<10))
	}
	return formatQuantity(size, "byte")
}

// formatDuration returns at most two units, as in "3h 5m".
func formatDuration(d time.Duration) string {
	const day = 24 * time.Hour
	formatPair := func(major, minor time.Duration, majorSuffix, minorSuffix string) string {
		if d%major < minor {
			return fmt.Sprintf("%d%s", d/major, majorSuffix)
		}
		return fmt.Sprintf("%d%s %d%s", d/major, majorSuffix, d%major/minor, minorSuffix)
	}
	switch {
	case d >= day:
		return formatPair(day, time.Hour, "d", "h")
	case d >= time.Hour:
		return formatPair(time.Hour, time.Minute, "h", "m")
	case d >= time.Minute:
		return formatPair(time.Minute, time.Second, "m", "s")
	case d >= 10*time.Second:
		return d.Truncate(time.Second).String()
	case d >= time.Second:
		return d.Truncate(100 * time.Millisecond).String()
	case d >= time.Millisecond:
		return d.Truncate(time.Millisecond).String()
	}
	return d.Truncate(time.Microsecond).String()
}

// formatRelative compares t, from the store's clock, with this process's clock.
func formatRelative(t time.Time) string {
	switch elapsed := time.Since(t).Round(time.Second); {
	case elapsed > 0:
		return formatDuration(elapsed) + " ago"
	case elapsed < 0:
		return "in " + formatDuration(-elapsed)
	}
	return "now"
}
