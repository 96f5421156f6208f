"""Real libraries at work: libraries.py SCENE"""

import logging
import sys
import time


def flask():
    import flask
    from werkzeug.serving import make_server

    logging.disable()
    app = flask.Flask(__name__)

    @app.route("/")
    def work():
        return flask.render_template_string("{% for n in range(50) %}{{ n|string|upper }}{% endfor %}")

    server = make_server("127.0.0.1", 0, app, threaded=True)
    print("ready", server.server_port, flush=True)
    server.serve_forever()


def numpy():
    import numpy

    def work(matrix):
        numpy.linalg.svd(matrix @ matrix)
        numpy.fft.fft2(numpy.sort(numpy.exp(matrix)))
        numpy.apply_along_axis(numpy.median, 0, matrix)

    print("ready", flush=True)
    while True:
        work(numpy.random.rand(200, 200))


def greenlet():
    import greenlet

    def work():
        while True:
            end = time.monotonic() + 0.001
            while time.monotonic() < end:
                pass
            greenlet.getcurrent().parent.switch()

    children = [greenlet.greenlet(work) for _ in range(3)]
    print("ready", flush=True)
    while True:
        for child in children:
            child.switch()


globals()[sys.argv[1]]()
