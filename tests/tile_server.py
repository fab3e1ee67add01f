"""Serves a raster on loopback as XYZ, WMTS and WMS. As a proxy, it notes who asked and refuses."""

import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import cv2
import numpy as np
import rasterio
from rasterio import Affine
from rasterio.warp import Resampling, reproject

HALF_WORLD_M = 20037508.342789244
CAPABILITIES = """<WMS_Capabilities version="1.3.0" xmlns="http://www.opengis.net/wms"
xmlns:xlink="http://www.w3.org/1999/xlink"><Service><Name>WMS</Name></Service><Capability><Request><GetMap>
<Format>image/png</Format><DCPType><HTTP><Get><OnlineResource xlink:href="http://{}/wms?"/></Get></HTTP></DCPType>
</GetMap></Request><Layer><Name>a</Name><Title>a</Title><CRS>EPSG:3857</CRS>
<EX_GeographicBoundingBox><westBoundLongitude>0</westBoundLongitude><eastBoundLongitude>8</eastBoundLongitude>
<southBoundLatitude>0</southBoundLatitude><northBoundLatitude>8</northBoundLatitude></EX_GeographicBoundingBox>
<BoundingBox CRS="EPSG:3857" minx="0" miny="0" maxx="900000" maxy="900000"/></Layer></Capability></WMS_Capabilities>"""
WMTS = """<Capabilities xmlns="http://www.opengis.net/wmts/1.0" xmlns:ows="http://www.opengis.net/ows/1.1"
version="1.0.0"><Contents><Layer><ows:Identifier>a</ows:Identifier><ows:WGS84BoundingBox>
<ows:LowerCorner>0 0</ows:LowerCorner><ows:UpperCorner>8 8</ows:UpperCorner></ows:WGS84BoundingBox>
<Style isDefault="true"><ows:Identifier>b</ows:Identifier></Style><Format>image/png</Format>
<TileMatrixSetLink><TileMatrixSet>c</TileMatrixSet></TileMatrixSetLink><ResourceURL format="image/png"
resourceType="tile" template="http://{}/wmts/{{TileMatrix}}/{{TileCol}}/{{TileRow}}"/></Layer><TileMatrixSet>
<ows:Identifier>c</ows:Identifier><ows:SupportedCRS>EPSG:3857</ows:SupportedCRS>{}</TileMatrixSet></Contents>
</Capabilities>"""
MATRICES = "".join(
    f"<TileMatrix><ows:Identifier>{z}</ows:Identifier><TopLeftCorner>{-HALF_WORLD_M} {HALF_WORLD_M}</TopLeftCorner>"
    f"<ScaleDenominator>{HALF_WORLD_M / 128 / 2**z / 0.00028}</ScaleDenominator><TileWidth>256</TileWidth><TileHeight>"
    f"256</TileHeight><MatrixWidth>{2**z}</MatrixWidth><MatrixHeight>{2**z}</MatrixHeight></TileMatrix>"
    for z in range(10, 22)
)


@contextmanager
def serving(image, slow_flag):
    """Gives the address and the list of requests. /holes fails for some tiles, /down for all, and /slow hangs."""
    with rasterio.open(image) as file:
        bands, transform, crs = file.read(), file.transform, file.crs
    requests = []

    def png(left, bottom, right, top, width=256, height=256):
        picture = np.full((3, height, width), 110, np.uint8)
        place = Affine((right - left) / width, 0, left, 0, (bottom - top) / height, top)
        reproject(
            bands, picture, transform, src_crs=crs, dst_transform=place, dst_crs="EPSG:3857",
            resampling=Resampling.cubic, init_dest_nodata=False,
        )  # fmt: skip
        return cv2.imencode(".png", picture[::-1].transpose(1, 2, 0))[1].tobytes()

    class Handler(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            requests.append(f"CONNECT {self.headers['Proxy-Authorization']}")
            self.send_error(403)

        def do_GET(self):
            requests.append(self.path)
            url = urlsplit(self.path)
            kind, *tile = url.path.strip("/").split("/")
            query = {key.upper(): value for key, value in parse_qsl(url.query)}
            if kind == "WMTSCapabilities.xml":
                return self.reply(WMTS.format(address, MATRICES).encode(), "text/xml")
            if kind == "wms" and "BBOX" not in query:
                return self.reply(CAPABILITIES.format(address).encode(), "text/xml")
            if kind == "wms":
                return self.reply(png(*map(float, query["BBOX"].split(",")), int(query["WIDTH"]), int(query["HEIGHT"])))
            z, x, y = map(int, tile) if len(tile) == 3 else (0, 0, 0)
            if kind == "slow" and z == 19:
                slow_flag.touch()
                time.sleep(30)
            if kind not in ("xyz", "wmts", "holes") or (kind == "holes" and x % 3 == y % 3 == 0):
                return self.send_error(500)
            time.sleep(0.5 * (x % 4 == y % 4 == 0))
            side = 2 * HALF_WORLD_M / 2**z
            left, top = x * side - HALF_WORLD_M, HALF_WORLD_M - y * side
            return self.reply(png(left, top - side, left + side, top))

        def reply(self, content, kind="image/png"):
            self.send_response(200)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(content)

        def handle(self):
            with suppress(ConnectionError):
                super().handle()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        address = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield address, requests
        server.shutdown()
