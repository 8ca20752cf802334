// Package browsertest tests the dashboard in headless Chromium. It is a separate module, so that
// users do not depend on the browser driver.
package browsertest
