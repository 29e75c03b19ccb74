// The browser half's entry: a classic script, as dsh requires. The panel itself is ES modules in panel/.

window.__ModuleLoader__.load({
  id: 'dsh-sidecar',
  factory: (require) => ({
    inject: ['slots', 'locale', 'remote', 'remote.settings', 'connection'],
    apply(ctx) {
      // Not awaited: dsh's page must start even if the host half is not there to serve the panel.
      ctx.effect(() => {
        let wanted = true
        /** @type {Promise<typeof import('./panel/index.js')>} */
        const loading = import(new URL('api/dsh-sidecar/panel/index.js', document.baseURI).href)
        loading
          .then((panel) => wanted && panel.mount(ctx, require('react')))
          .catch((error) => console.error('dsh-sidecar: the baro runs panel could not be loaded', error))
        return () => {
          wanted = false
        }
      })
    },
  }),
})
