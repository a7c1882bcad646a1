# slow
# packages: chromium chromium-sandbox fonts-dejavu-core
# Renders a local page, with Chromium's own sandbox on.
useradd -m guest
chown guest .
echo '<body style="background: teal"><script>document.body.innerText = "sum " + [1, 2, 3].reduce((a, b) => a + b)</script>' >page.html
render() {
	HOME=/home/guest as guest chromium --headless --disable-gpu --no-first-run --disable-background-networking \
		--disable-component-update "$@" "file://$PWD/page.html"
}
render --dump-dom | grep 'sum 6'
render --screenshot=page.png --window-size=400,300
head -c 4 page.png | grep -a PNG
