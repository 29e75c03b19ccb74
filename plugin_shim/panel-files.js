// dsh serves one script for each plugin. These routes serve the rest of the browser half.

import { readdirSync, readFileSync } from 'node:fs'
import { extname } from 'node:path'

const FOLDER = new URL('panel/', import.meta.url)
const MEDIA_TYPES = new Map([
  ['.js', 'text/javascript; charset=utf-8'],
  ['.css', 'text/css; charset=utf-8'],
])

/** The files are read now, so that an upgrade on disk never mixes two versions in one page. */
export function panelFileRoutes() {
  return readdirSync(FOLDER).flatMap((name) => {
    const mediaType = MEDIA_TYPES.get(extname(name))
    if (!mediaType) return []
    const body = readFileSync(new URL(name, FOLDER), 'utf8')
    const headers = { 'content-type': mediaType, 'cache-control': 'no-store' }
    return {
      path: `/api/dsh-sidecar/panel/${name}`,
      methods: ['GET'],
      requestBody: 'buffered',
      fetch: async () => new Response(body, { headers }),
    }
  })
}
